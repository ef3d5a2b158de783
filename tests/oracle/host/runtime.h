// What the parts of the stand-in for the CUDA runtime share.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <optional>

#include "machine/machine.h"

namespace oracle {

constexpr int kMostThreads = 1024, kDefaultSharedBytes = 48 << 10;

// One call at a time.
struct HostCall {
  HostCall();
  std::lock_guard<std::recursive_mutex> lock;
};

// Remembers an error for cudaGetLastError. After a trap, every call gives that error instead.
cudaError_t report(cudaError_t status);
void break_context(cudaError_t status);

// For tests that count the calls of a kind; see `oracle_calls`.
void count_call(const char* kind);

// Work for a non-blocking stream runs as late as it may, and any other at once. A stream that is
// being captured keeps it for its graph. The caller holds a `HostCall`.
using Work = std::function<void()>;
cudaError_t submit(cudaStream_t stream, Work work);
// Outside a capture the work is done on return, as a copy of pageable memory must be.
cudaError_t submit_and_finish(cudaStream_t stream, std::function<cudaError_t()> work);
void finish_device();
// For the calls that CUDA deems unsafe during a capture. Refusing one invalidates the capture.
cudaError_t refuse_if_capturing();

int device_count();
int current_device();
int device_of(cudaStream_t stream);

// Each device is an A100 if the program was built for nothing newer than sm_8x, and else an H100.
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
