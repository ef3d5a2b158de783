// The host's side of CUDA, errors included. With an argument, it makes that mistake.
#include <cassert>
#include <cstring>
#include <string>

#include "check.h"

__device__ int counters[2] = {7, 8};

__global__ void __launch_bounds__(64) count(int* place) {
  __shared__ int fixed[256];
  extern __shared__ int flexible[];
  fixed[threadIdx.x] = counters[1];
  flexible[0] = 1;
  __syncthreads();
  if (threadIdx.x == 0) counters[0] = *place += fixed[blockDim.x - 1] + flexible[0];
}

__global__ void insist(bool holds) { assert(holds); }

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes attributes;
  cudaPointerGetAttributes(&attributes, pointer);
  return attributes.type;
}

void memory(int* device) {
  int host[4] = {}, *pinned, *mapped, *managed;
  CHECK(cudaMemcpy(host, device, 16, cudaMemcpyDeviceToHost) == cudaSuccess && host[3] != 0);
  CHECK(cudaMemcpy(host, device + 1, 16, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  CHECK(cudaMemcpy(host, device, 4, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  CHECK(cudaFree(device + 1) == cudaErrorInvalidValue);
  CHECK(cudaMalloc(&managed, size_t(1) << 40) == cudaErrorMemoryAllocation);
  CHECK(!std::strcmp(cudaGetErrorString(cudaPeekAtLastError()), "out of memory"));
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation && cudaGetLastError() == cudaSuccess);

  cudaHostAlloc(&pinned, 4, cudaHostAllocMapped);
  cudaHostGetDevicePointer(&mapped, pinned, 0);
  cudaMallocManaged(&managed, 4);
  CHECK(type_of(device + 3) == cudaMemoryTypeDevice && type_of(host) == cudaMemoryTypeUnregistered);
  CHECK(type_of(pinned) == cudaMemoryTypeHost && type_of(managed) == cudaMemoryTypeManaged);
  const int twenty = 20;
  *pinned = 100;
  cudaMemcpyToSymbol(counters, &twenty, 4, 4);
  count<<<1, 64, 4>>>(mapped);
  cudaMemcpyFromSymbol(host, counters, 8);
  CHECK(*pinned == 121 && host[0] == 121 && host[1] == 20);
  CHECK(cudaFreeHost(pinned) == cudaSuccess && cudaFree(managed) == cudaSuccess);
}

void launches(int* device) {
  const auto launch = [=](int threads, size_t shared_bytes) {
    const cudaLaunchConfig_t config{dim3(1), dim3(threads), shared_bytes};
    return cudaLaunchKernelEx(&config, count, device);
  };
  const auto allow = [](int bytes) {
    return cudaFuncSetAttribute(count, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  int most, blocks;
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  printf("sm_%d%d has %d KiB\n", properties.major, properties.minor, most >> 10);
  CHECK(cudaSetDevice(1) == cudaErrorInvalidDevice);
  CHECK(launch(0, 4) == cudaErrorInvalidConfiguration && launch(65, 4) == cudaErrorInvalidValue);
  CHECK(launch(64, 47 << 10) == cudaSuccess && launch(64, 48 << 10) == cudaErrorInvalidValue);
  CHECK(allow(most) == cudaErrorInvalidValue && allow(most - 1024) == cudaSuccess);
  CHECK(launch(64, most - 1024) == cudaSuccess);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, count, 64, most / 3);
  CHECK(blocks == 2);
}

void streams(int* device) {
  cudaStream_t stream;
  cudaEvent_t start, end;
  float milliseconds = 0;
  int result = 0;
  cudaStreamCreate(&stream);
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  cudaEventRecord(start, stream);
  CHECK(cudaEventElapsedTime(&milliseconds, start, end) == cudaErrorInvalidResourceHandle);
  cudaMemsetAsync(device, 0, 4, stream);
  count<<<1, 1, 4, stream>>>(device);
  cudaMemcpyAsync(&result, device, 4, cudaMemcpyDefault, stream);
  cudaEventRecord(end, stream);
  CHECK(cudaEventSynchronize(end) == cudaSuccess && result == 21);
  CHECK(cudaEventElapsedTime(&milliseconds, start, end) == cudaSuccess && milliseconds > 0);
  CHECK(cudaEventDestroy(end) == cudaSuccess && cudaStreamDestroy(stream) == cudaSuccess);
}

int main(int argc, char** argv) {
  const std::string mistake = argc > 1 ? argv[1] : "";
  int host = 0, *device;
  cudaMalloc(&device, 16);
  if (mistake == "device_pointer") return *device;
  if (mistake == "freed") cudaFree(device);
  if (!mistake.empty()) count<<<1, 1, 4>>>(mistake == "host_pointer" ? &host : device);

  memory(device);
  launches(device);
  streams(device);
  insist<<<1, 1>>>(false);
  CHECK(cudaDeviceSynchronize() == cudaErrorAssert && cudaMalloc(&device, 4) == cudaErrorAssert);
  puts("done");
}
