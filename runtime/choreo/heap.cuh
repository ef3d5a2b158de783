// Memory for buffers whose size is only found inside a kernel.
#pragma once

#include <optional>

#include "session.cuh"
#include "team.cuh"

namespace choreo::detail {

// Chunks follow it. One of size class k has 16 bytes of its own, then 16 << k for its user.
// Positions count 16 bytes from the start of the heap.
struct alignas(16) co_heap_head {
  static constexpr int classes = 32;
  unsigned long long used, end;
  // The position of a stack's top chunk, and above it a count of changes, against the ABA problem.
  unsigned long long freed[classes];

  // The size of a heap whose largest buffer has `bytes`, and its head.
  static u64 co_bytes_with(u64 bytes) { return sizeof(co_heap_head) + 16 + bytes; }
  static CHOREO_SCALAR co_heap_head co_empty(u64 bytes) {
    constexpr u64 first = sizeof(co_heap_head) / 16;
    return {first, first + 1 + bytes / 16, {}};
  }
};

namespace co_impl {

inline std::optional<u64> stated_heap_bytes() {
#ifdef CHOREO_HEAP_BYTES
  return lesser(u64(CHOREO_HEAP_BYTES), u64(32) << 30);
#else
  return {};
#endif
}

}  // namespace co_impl

// Managed memory, as a future may take what it holds to the other side.
class co_heap {
 public:
  explicit co_heap(const co_session& owner) : session(owner), where(owner.where) {}

  co_heap_head* co_head() {
    if (!memory) allocate();
    return reinterpret_cast<co_heap_head*>(memory.get());
  }

 private:
  static constexpr u64 modest_bytes = 256 << 20;

  // Where pages come on demand, only those that are touched cost memory.
  u64 wanted_bytes() const {
    if (const auto stated = co_impl::stated_heap_bytes()) return *stated;
    int on_demand = 0;
    co_impl::require_success(cudaDeviceGetAttribute(&on_demand, cudaDevAttrConcurrentManagedAccess,
                                                    co_impl::current_device(where)),
                             where, "inspect the device");
    return on_demand ? u64(16) << 30 : modest_bytes;
  }

  void allocate() {
    session.refuse_capture(where);
    void* start = nullptr;
    u64 bytes = wanted_bytes();
    const auto ask = [&] { return cudaMallocManaged(&start, co_heap_head::co_bytes_with(bytes)); };
    cudaError_t status = ask();
    for (; status == cudaErrorMemoryAllocation && bytes > modest_bytes; status = ask())
      cudaGetLastError(), bytes /= 2;
    co_impl::require_success(status, where, "allocate managed memory");
    memory.reset(static_cast<u8*>(start));
    *static_cast<co_heap_head*>(start) = co_heap_head::co_empty(bytes);
  }

  const co_session& session;
  const char* where;
  co_impl::DeviceMemory memory;
};

namespace co_impl {

struct alignas(16) Chunk {
  volatile u32 below;  // on a stack of freed chunks
  u32 size_class;
};

CHOREO_SCALAR Chunk* chunk_at(co_heap_head* heap, u64 position) {
  return reinterpret_cast<Chunk*>(heap) + position;
}

// The host only uses the heap while no kernel does.
CHOREO_SCALAR bool replace_top(unsigned long long* top, unsigned long long& seen, u32 position) {
  const unsigned long long wanted = ((seen >> 32) + 1) << 32 | position;
#ifdef __CUDA_ARCH__
  __threadfence();
  const unsigned long long found = atomicCAS(top, seen, wanted);
  __threadfence();
  if (found != seen) return seen = found, false;
#else
  *top = wanted;
#endif
  return true;
}

CHOREO_SCALAR unsigned long long peek(const volatile unsigned long long* word) {
  const unsigned long long value = *word;
#ifdef __CUDA_ARCH__
  __threadfence();
#endif
  return value;
}

}  // namespace co_impl

// Null if the heap is full.
template <class T>
CHOREO_SCALAR T* co_take(co_heap_head* heap, s64 count) {
  using namespace co_impl;
  if (u64(count) > heap->end * 16 / sizeof(T)) return nullptr;
  u32 size_class = 0;
  while (u64(16) << size_class < u64(count) * sizeof(T)) ++size_class;
  for (u32 k = size_class; k < co_heap_head::classes; ++k) {
    for (unsigned long long top = peek(heap->freed + k); u32(top);) {
      Chunk* const chunk = chunk_at(heap, u32(top));
      if (replace_top(heap->freed + k, top, chunk->below)) return reinterpret_cast<T*>(chunk + 1);
    }
    // A larger chunk is only used when no new one fits.
    const unsigned long long length = 1 + (1ull << k);
    if (k > size_class || peek(&heap->used) + length > heap->end) continue;
#ifdef __CUDA_ARCH__
    const u64 position = atomicAdd(&heap->used, length);
#else
    const u64 position = (heap->used += length) - length;
#endif
    if (position + length > heap->end) continue;
    chunk_at(heap, position)->size_class = k;
    return reinterpret_cast<T*>(chunk_at(heap, position) + 1);
  }
  return nullptr;
}

// It ignores a pointer that is not from the heap.
CHOREO_SCALAR void co_release(co_heap_head* heap, const void* taken) {
  using namespace co_impl;
  const u64 position =
      (reinterpret_cast<std::uintptr_t>(taken) - reinterpret_cast<std::uintptr_t>(heap)) / 16 - 1;
  if (!heap || position >= heap->end - 1) return;
  Chunk* const chunk = chunk_at(heap, position);
  unsigned long long* const stack = heap->freed + chunk->size_class;
  unsigned long long top = peek(stack);
  do chunk->below = u32(top);
  while (!replace_top(stack, top, u32(position)));
}

}  // namespace choreo::detail
