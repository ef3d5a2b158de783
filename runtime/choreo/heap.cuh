// Memory for buffers whose size is only found inside a kernel. It lasts until the function returns.
#pragma once

#include "device_memory.cuh"
#include "team.cuh"

#ifndef CHOREO_HEAP_BYTES
#define CHOREO_HEAP_BYTES (256 << 20)
#endif

namespace choreo::detail {

// Managed memory, as a future may take what it holds to the other side.
class co_heap {
 public:
  explicit co_heap(const char* where) {
    void* start = nullptr;
    co_impl::require_success(cudaMallocManaged(&start, CHOREO_HEAP_BYTES), where,
                             "allocate managed memory");
    memory.reset(static_cast<u8*>(start));
    *co_used() = 16;
  }

  // The first word of the heap counts the bytes that are taken.
  unsigned long long* co_used() const { return reinterpret_cast<unsigned long long*>(memory.get()); }

 private:
  co_impl::DeviceMemory memory;
};

// Null if the heap is full.
template <class T>
CHOREO_SCALAR T* co_take(unsigned long long* used, s64 count) {
  if (u64(count) > CHOREO_HEAP_BYTES / sizeof(T)) return nullptr;
  const unsigned long long bytes = (count * sizeof(T) + 15) / 16 * 16;
#ifdef __CUDA_ARCH__
  const u64 start = atomicAdd(used, bytes);
#else
  const u64 start = (*used += bytes) - bytes;
#endif
  if (start + bytes > CHOREO_HEAP_BYTES) return nullptr;
  return reinterpret_cast<T*>(reinterpret_cast<u8*>(used) + start);
}

}  // namespace choreo::detail
