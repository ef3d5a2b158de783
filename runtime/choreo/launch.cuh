// Running a kernel, with the workspaces and the log that it asks for.
#pragma once

#include <climits>

#include "host_journal.cuh"
#include "session.cuh"
#include "shared_limit.cuh"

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
  s64 cluster = 1;  // It divides the blocks.
};

inline int co_threads(s64 wanted, int most) {
  return int(co_impl::greater(co_impl::lesser(wanted, most), 1));
}

inline s64 co_multiprocessors(const char* where) {
  int count = 0;
  co_impl::require_success(
      cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, co_impl::current_device(where)),
      where, "inspect the device");
  return count;
}

// With `is_async`, the call goes on at once, unless the session must first read the kernel's log or
// free its memory.
struct co_queue {
  co_session& session;
  cudaStream_t handle = nullptr;
  bool is_async = false;
};

namespace co_impl {

// Sees each argument of a kernel twice: to settle the grid, then to provide memory.
struct Launch {
  const char* where;
  co_queue queue;
  const void* kernel;
  co_grid grid;
  double spilled = 0;  // bytes for each block
  co_journal log = {};  // to read when the kernel has ended
  bool logs_to_host = false;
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
    if (space.may_be_shared) return;
    space.global = keep(queue.session.workspace(space.bytes * grid.blocks, where));
  }
  void provide(co_journal& wanted) {
    if (queue.is_async && queue.session.defer_log(wanted, kernel, where)) return;
    const LogHead empty = {};
    if (sizeof empty + wanted.bytes <= HostJournal::size) wanted.head = host_journal().open(where);
    logs_to_host = wanted.head;
    if (!logs_to_host) {
      u8* const start = keep(allocate_on_device(sizeof empty + wanted.bytes, where));
      wanted.head = reinterpret_cast<LogHead*>(start);
      upload(wanted.head, &empty, sizeof empty, where);
      queue.session.finish_uploads();
    }
    log = wanted;
  }

  u8* keep(DeviceMemory made) { return memory.emplace_back(std::move(made)).get(); }
};

template <class Kernel>
cudaError_t start_kernel(Kernel* kernel, dim3 blocks, const co_grid& grid, void** arguments,
                         cudaStream_t stream) {
  const dim3 threads(grid.threads);
#if CUDART_VERSION >= 12000
  if (grid.cluster > 1) {
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {unsigned(grid.cluster), 1, 1};
    const cudaLaunchConfig_t config = {blocks, threads, size_t(grid.shared_bytes), stream, &cluster, 1};
    return cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), arguments);
  }
#endif
  return cudaLaunchKernel(kernel, blocks, threads, arguments, size_t(grid.shared_bytes), stream);
}

}  // namespace co_impl

// If one grid cannot hold the blocks, several run in turn, and the kernel's first parameter is the
// number of its grid's first block.
template <class... Parameters>
void co_launch(const char* where, co_queue queue, void (*kernel)(s64, Parameters...),
               co_grid wanted, co_impl::NonDeduced<Parameters>... arguments) {
  using namespace co_impl;
  if (wanted.blocks <= 0) return;
  if (!queue.is_async) queue.session.refuse_capture(where);
  const bool may_share = wanted.shared_bytes || (... || std::is_same_v<Parameters, co_workspace>);
  const SharedLimit limit = may_share ? shared_limit_of(kernel, where) : SharedLimit{};
  wanted.shared_limit = lesser(wanted.shared_limit, limit.most);
  Launch launch = {where, queue, reinterpret_cast<const void*>(kernel), wanted};
  (launch.measure(arguments), ...);
  co_grid& grid = launch.grid;
  const double most = launch.spilled ? CHOREO_WORKSPACE_BYTES / launch.spilled : INT_MAX;
  grid.blocks = lesser(grid.blocks, s64(greater(lesser(most, INT_MAX), 1)));
  grid.blocks = greater(grid.blocks / grid.cluster, 1) * grid.cluster;
  (launch.provide(arguments), ...);
  reserve_shared(kernel, grid.shared_bytes, limit, where);
  queue.session.before_launch(queue.handle);
  for (s64 first = 0; first < wanted.blocks; first += grid.blocks) {
    const dim3 blocks(unsigned(lesser(grid.blocks, wanted.blocks - first)));
    void* addresses[] = {&first, static_cast<void*>(&arguments)...};
    require_success(start_kernel(kernel, blocks, grid, addresses, queue.handle), where,
                    "launch the kernel");
  }
  queue.session.after_launch(where, queue.handle, queue.is_async && !launch.log.head,
                             !launch.memory.empty());
  if (launch.logs_to_host)
    host_journal().replay(launch.log.bytes, where);
  else if (launch.log.head)
    replay(launch.log, where);
}

}  // namespace choreo::detail
