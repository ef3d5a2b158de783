// Running a kernel, with the workspaces and the log that it asks for.
#pragma once

#include <climits>

#include "device_log.cuh"

// The global memory that the buffers of a kernel's blocks may take before fewer blocks are run
// at a time.
#ifndef CHOREO_WORKSPACE_BYTES
#define CHOREO_WORKSPACE_BYTES (1ll << 30)
#endif

namespace choreo::detail {

struct co_grid {
  s64 blocks;
  int threads;
  s64 shared_bytes, shared_limit;
};

namespace co_impl {

// Sees each argument of a kernel twice: to settle the grid, then to provide memory.
struct Launch {
  const char* where;
  co_grid grid;
  double spilled = 0;  // bytes for each block
  co_journal log = {};
  std::vector<DeviceMemory> memory = {};

  template <class T>
  void measure(T&) {}
  void measure(co_workspace& space) {
    space.bytes = (greater(space.bytes, 1) + 127) / 128 * 128;
    space.may_be_shared &= space.bytes <= grid.shared_limit - grid.shared_bytes;
    space.offset = grid.shared_bytes;
    if (space.may_be_shared)
      grid.shared_bytes += space.bytes;
    else
      spilled += double(space.bytes);
  }

  template <class T>
  void provide(T&) {}
  void provide(co_workspace& space) {
    if (!space.may_be_shared) space.global = allocate(space.bytes * grid.blocks);
  }
  void provide(co_journal& wanted) {
    const LogHead empty = {};
    wanted.head = reinterpret_cast<LogHead*>(allocate(sizeof empty + wanted.bytes));
    upload(wanted.head, &empty, sizeof empty, where);
    log = wanted;
  }

  u8* allocate(size_t bytes) { return memory.emplace_back(allocate_on_device(bytes, where)).get(); }
};

}  // namespace co_impl

// Returns when all blocks have ended. If one grid cannot hold them, several run in turn, and the
// kernel's first parameter is the number of its grid's first block.
template <class... Parameters>
void co_launch(const char* where, void (*kernel)(s64, Parameters...), co_grid wanted,
               co_impl::NonDeduced<Parameters>... arguments) {
  using namespace co_impl;
  if (wanted.blocks <= 0) return;
  Launch launch = {where, wanted};
  (launch.measure(arguments), ...);
  co_grid& grid = launch.grid;
  const double most = launch.spilled ? CHOREO_WORKSPACE_BYTES / launch.spilled : INT_MAX;
  grid.blocks = lesser(grid.blocks, s64(greater(lesser(most, INT_MAX), 1)));
  (launch.provide(arguments), ...);
  if (grid.shared_bytes > 48 * 1024)
    require_success(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         int(grid.shared_bytes)),
                    where, "reserve shared memory");
  for (s64 first = 0; first < wanted.blocks; first += grid.blocks) {
    const dim3 blocks(unsigned(lesser(grid.blocks, wanted.blocks - first)));
    void* addresses[] = {&first, static_cast<void*>(&arguments)...};
    require_success(cudaLaunchKernel(kernel, blocks, dim3(grid.threads), addresses,
                                     size_t(grid.shared_bytes), nullptr),
                    where, "launch the kernel");
  }
  require_success(cudaStreamSynchronize(nullptr), where, "run the kernel");
  if (launch.log.head) replay(launch.log, where);
}

}  // namespace choreo::detail
