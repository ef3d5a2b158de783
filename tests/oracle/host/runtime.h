// What the parts of the stand-in for the CUDA runtime share.
#pragma once

#include <cuda_runtime_api.h>

#include <mutex>
#include <optional>

#include "machine/machine.h"

namespace oracle {

constexpr int kMostThreads = 1024, kDefaultSharedBytes = 48 << 10;

// One call at a time. All work is done before its call returns, whatever the stream.
struct HostCall {
  HostCall();
  std::lock_guard<std::recursive_mutex> lock;
};

// Remembers an error for cudaGetLastError. After a trap, every call gives that error instead.
cudaError_t report(cudaError_t status);
void break_context(cudaError_t status);

// The device is an A100 if the program was built for nothing newer than sm_8x, and else an H100.
int device_architecture();
inline int most_shared_bytes() { return (device_architecture() >= 90 ? 227 : 163) << 10; }

struct Kernel {
  const Module& module;
  const Function& function;
  std::optional<int> dynamic_shared_limit = {};
  std::unique_ptr<Program> decoded = {};

  const Program& program();
};

// By the address of its host stub, or by its handle.
Kernel* find_kernel(const void* key);
const Allocation* find_symbol(const void* host_variable);

}  // namespace oracle
