// CUDA errors as exceptions, and device memory that frees itself.
#pragma once

#include <memory>

#include "caller.h"
#include "report.h"

namespace choreo::detail::co_impl {

inline void require_success(cudaError_t status, const char* where, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Once reported, it must not fail the caller's next call too.
  co_fail(where, "cuda", "cannot ", action, ": ", cudaGetErrorString(status));
}

inline int current_device(const char* where) {
  int device = 0;
  require_success(cudaGetDevice(&device), where, "find a device");
  return device;
}

inline cudaPointerAttributes attributes_of(const void* address, const char* where) {
  cudaPointerAttributes found;
  require_success(cudaPointerGetAttributes(&found, address), where, "inspect a pointer");
  return found;
}

struct FreeOnDevice {
  co_caller* lender = nullptr;  // Without one, the memory is from cudaMalloc.
  void* owner = nullptr;

  void operator()(u8* memory) const {
    if (lender)
      lender->co_give_back(lender, owner);
    else
      cudaFree(memory);
  }
};
using DeviceMemory = std::unique_ptr<u8, FreeOnDevice>;

// Atomics on small elements touch the word around them.
inline size_t in_whole_words(size_t bytes) { return greater((bytes + 3) / 4 * 4, 4); }

inline DeviceMemory allocate_on_device(size_t bytes, const char* where) {
  void* memory = nullptr;
  require_success(cudaMalloc(&memory, in_whole_words(bytes)), where, "allocate device memory");
  return DeviceMemory(static_cast<u8*>(memory));
}

inline void upload(void* dst, const void* src, size_t bytes, const char* where) {
  require_success(cudaMemcpy(dst, src, bytes, cudaMemcpyHostToDevice), where, "copy to the device");
}

inline void download(void* dst, const void* src, size_t bytes, const char* where) {
  require_success(cudaMemcpy(dst, src, bytes, cudaMemcpyDeviceToHost), where,
                  "copy from the device");
}

}  // namespace choreo::detail::co_impl
