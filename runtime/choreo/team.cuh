// The threads that run a piece of a kernel together, and what they share.
#pragma once

#include "base.h"

#define CHOREO_DEVICE __device__ __forceinline__
#ifdef __CUDA_ARCH__
#define CHOREO_DEVICE_UNROLL(...) CHOREO_PRAGMA(unroll __VA_ARGS__)
#else
#define CHOREO_DEVICE_UNROLL(...)
#endif

namespace choreo::detail {

extern __shared__ __align__(1024) u8 co_shared_memory[];

// `co_any` is a barrier that also tells whether any member passed true, or has left the kernel.
struct co_thread {
  static constexpr int co_size = 1;
  static CHOREO_DEVICE unsigned co_rank() { return 0; }
};

struct co_warp {
  static constexpr int co_size = 32;
  static CHOREO_DEVICE unsigned co_rank() { return threadIdx.x % 32; }
  static CHOREO_DEVICE void co_sync() { __syncwarp(); }
  static CHOREO_DEVICE bool co_any(bool value) {
    __syncwarp();
    return __ballot_sync(~0u, !value) != ~0u;
  }
};

template <int Size>
struct co_block {
  static constexpr int co_size = Size;
  static CHOREO_DEVICE unsigned co_rank() {
    const unsigned rank = threadIdx.x;
    __builtin_assume(rank < Size);  // It folds the guards of loops that fit the block exactly.
    return rank;
  }
  static CHOREO_DEVICE void co_sync() { __syncthreads(); }
  static CHOREO_DEVICE bool co_any(bool value) { return __syncthreads_count(!value) != Size; }
};

// A block whose size only its launch knows.
struct co_sized_block {
  static constexpr int co_size = 0;
  static CHOREO_DEVICE unsigned co_rank() { return threadIdx.x; }
  static CHOREO_DEVICE void co_sync() { __syncthreads(); }
  static CHOREO_DEVICE bool co_any(bool value) { return __syncthreads_count(!value) != int(blockDim.x); }
};

template <class Team>
CHOREO_DEVICE int co_size_of() {
  return Team::co_size ? Team::co_size : int(blockDim.x);
}

// The threads from `First` on, in every `Period` of the block's.
template <int Period, int First, int Size>
struct co_party {
  static constexpr int co_size = Size;
  static CHOREO_DEVICE unsigned co_rank() { return threadIdx.x % Period - First; }
  static CHOREO_DEVICE bool co_has_me() { return co_rank() < Size; }
};

#ifdef __CUDACC__

// The shuffle tells ptxas that a warp agrees on it, which keeps descriptors in uniform registers.
template <int Width>
CHOREO_DEVICE int co_group_rank() {
  const int rank = __shfl_sync(~0u, int(threadIdx.x / Width), 0);
  __builtin_assume(0 <= rank && rank < 1024 / Width);
  return rank;
}

// A barrier for whole warps, which may get to it by different paths. A single warp needs no `id`.
template <int Threads>
CHOREO_DEVICE void co_meet([[maybe_unused]] s64 id) {
  if constexpr (Threads == 32) __syncwarp();
  else asm volatile("barrier.sync %0, %1;" ::"r"(int(id)), "n"(Threads) : "memory");
}

#endif

CHOREO_DEVICE s64 co_block_rank(s64 first) { return first + blockIdx.x; }

// Memory of which each block has `bytes`. Without `global`, it is `offset` into shared memory.
struct co_workspace {
  s64 bytes;
  bool may_be_shared;
  u8* global = nullptr;
  s64 offset = 0;
};

CHOREO_DEVICE u8* co_slice(const co_workspace& space) {
  return space.global ? space.global + blockIdx.x * space.bytes : co_shared_memory + space.offset;
}

template <class T>
CHOREO_DEVICE T* co_place(u8* start) {
  static_assert(sizeof(T) <= 8, "threads cannot share a C++ value of more than 8 bytes");
  return reinterpret_cast<T*>(start);
}

// A thread's cp.async groups, which complete in the order of their commits.
struct co_groups {
  unsigned committed = 0;
};

// For each slot of some futures, the number of the group that holds its copy.
template <int Slots>
struct co_tickets {
  unsigned of[Slots] = {};
};

// These compare with every slot, as indexing would push the tickets out of registers.
template <int Slots>
CHOREO_DEVICE void co_commit(co_groups& groups, co_tickets<Slots>& tickets, s64 slot) {
  __pipeline_commit();
  ++groups.committed;
  CHOREO_DEVICE_UNROLL()
  for (int k = 0; k < Slots; ++k) tickets.of[k] = slot == k ? groups.committed : tickets.of[k];
}

template <int Slots>
CHOREO_DEVICE void co_arrive(const co_groups& groups, const co_tickets<Slots>& tickets, s64 slot) {
  unsigned ticket = 0;
  CHOREO_DEVICE_UNROLL()
  for (int k = 0; k < Slots; ++k) ticket = slot == k ? tickets.of[k] : ticket;
  __pipeline_wait_prior(groups.committed - ticket);
}

}  // namespace choreo::detail
