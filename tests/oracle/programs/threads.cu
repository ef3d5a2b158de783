// Warp collectives, barriers, atomics, calls, and the address spaces.
#include <cuda_fp16.h>

#include "check.h"

__global__ void collectives() {
  const int lane = threadIdx.x % 32;
  CHECK(__shfl_sync(~0u, lane, 5, 8) == lane / 8 * 8 + 5);
  CHECK(__shfl_up_sync(~0u, lane, 3, 16) == (lane % 16 < 3 ? lane : lane - 3));
  CHECK(__shfl_down_sync(~0u, lane + 0.5, 3) == (lane > 28 ? lane : lane + 3) + 0.5);
  CHECK(__shfl_xor_sync(~0u, lane, 9) == (lane ^ 9));
  CHECK(__ballot_sync(~0u, lane % 4 == 1) == 0x22222222);
  CHECK(__any_sync(~0u, lane == 7));
  CHECK(!__all_sync(~0u, lane != 7));
  CHECK(__match_any_sync(~0u, lane / 8) == 0xFFu << lane / 8 * 8);
  CHECK(__reduce_min_sync(~0u, lane - 9) == -9);
  const unsigned half = lane < 16 ? 0xFFFF : 0xFFFF0000;
  CHECK(__reduce_add_sync(half, lane) == (lane < 16 ? 120 : 376));
  CHECK(__syncthreads_count(threadIdx.x % 3 == 0) == 32);
  CHECK(__syncthreads_or(threadIdx.x == 95));
  CHECK(!__syncthreads_and(threadIdx.x != 95));
  if (threadIdx.x >= 40) return;
  CHECK(__syncthreads_count(1) == 40);
}

struct Totals {
  int lock, guarded, least;
  unsigned wrapping;
  unsigned long long bits;
  float real;
  __half2 pair;
};
__managed__ Totals totals;

// Lanes of one warp compete for the lock, so they must be able to pass each other.
__global__ void atomics() {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  while (atomicCAS(&totals.lock, 0, 1)) __nanosleep(20);
  __threadfence();
  *static_cast<volatile int*>(&totals.guarded) += 2;
  __threadfence();
  atomicExch(&totals.lock, 0);
  atomicMin(&totals.least, 5 - thread);
  atomicInc(&totals.wrapping, 6);
  atomicOr(&totals.bits, 1ull << thread % 64);
  atomicAdd(&totals.real, 0.5f);
  atomicAdd(&totals.pair, __floats2half2_rn(1, 2));
}

__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
__device__ __noinline__ void add_one(int* anywhere) { ++*anywhere; }
__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*functions[])(int) = {twice, negated};
__constant__ short table[] = {3, -4};

struct Packet {
  char tag;
  int values[5];
};
__device__ __noinline__ Packet shifted(Packet packet, int index) {
  packet.values[index] += packet.tag;
  return packet;
}
__device__ __noinline__ int last_of(const Packet* packet) { return packet->values[4]; }

__global__ void calls(const __grid_constant__ Packet packet, int* global) {
  __shared__ int shared[8];
  const int thread = threadIdx.x, numbers[] = {0, 1, 1, 2, 3, 5, 8, 13};
  int local = shared[thread] = global[thread] = thread;
  for (int* place : {&local, &shared[thread], &global[thread]}) add_one(place);
  CHECK(local + shared[thread] + global[thread] == 3 * thread + 3);
  CHECK(fibonacci(thread) == numbers[thread]);
  CHECK(functions[thread % 2](table[thread % 2]) == (thread % 2 ? 4 : 6));
  CHECK(shifted(packet, thread % 5).values[thread % 5] == 10 + thread % 5);
  CHECK(last_of(&packet) == 4);
  if (thread == 3) printf("%5.2f %s %lld %c %*x%%\n", 2.5, "text", -1ll << 40, 'c', 3, 255);
}

__global__ void coordinates(unsigned* visits) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  ++visits[((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x +
           threadIdx.x];
}

int main() {
  collectives<<<2, 96>>>();
  atomics<<<5, 40>>>();
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(totals.guarded == 400 && totals.least == -194 && totals.wrapping == 200 % 7);
  CHECK(totals.bits == ~0ull && totals.real == 100 && float(totals.pair.y) == 400);

  constexpr int kThreads = 2 * 3 * 4 * 5 * 6 * 7;
  unsigned* memory;
  cudaMallocManaged(&memory, 4 * kThreads);
  calls<<<1, 8>>>({10, {0, 1, 2, 3, 4}}, reinterpret_cast<int*>(memory));
  cudaMemset(memory, 0, 4 * kThreads);
  coordinates<<<dim3(2, 3, 4), dim3(5, 6, 7)>>>(memory);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  for (int i = 0; i < kThreads; ++i) CHECK(memory[i] == 1);
  puts("done");
}
