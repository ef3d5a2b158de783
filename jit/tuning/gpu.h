// The few CUDA calls that the tuner needs, so that its workers import neither PyTorch nor CuPy.
// Each returns a cudaError_t, and leaves the thread's current device as it was.
#include <cuda_runtime.h>

#include <cstdio>

#define EXPORT extern "C" __attribute__((visibility("default")))

template <class Work>
static int on_device(int device, Work work) {
  int before = 0;
  if (cudaError_t status = cudaGetDevice(&before)) return status;
  if (cudaError_t status = cudaSetDevice(device)) return status;
  const cudaError_t status = work();
  cudaSetDevice(before);
  return status;
}

EXPORT const char* error_text(int status) { return cudaGetErrorString(cudaError_t(status)); }

EXPORT int describe(int device, char* name, size_t room, size_t* cache_bytes) {
  cudaDeviceProp card;
  if (cudaError_t status = cudaGetDeviceProperties(&card, device)) return status;
  std::snprintf(name, room, "%s, %d multiprocessors", card.name, card.multiProcessorCount);
  *cache_bytes = card.l2CacheSize;
  return cudaSuccess;
}

EXPORT int allocate(int device, void** address, size_t bytes) {
  return on_device(device, [=] { return cudaMalloc(address, bytes); });
}

EXPORT int fill(int device, void* address, int byte, size_t bytes) {
  return on_device(device, [=] { return cudaMemsetAsync(address, byte, bytes, nullptr); });
}

// It waits for the work on every stream, and then for the copy.
EXPORT int copy(int device, void* to, const void* from, size_t bytes) {
  return on_device(device, [=] {
    if (cudaError_t status = cudaDeviceSynchronize()) return status;
    if (cudaError_t status = cudaMemcpy(to, from, bytes, cudaMemcpyDefault)) return status;
    return cudaDeviceSynchronize();
  });
}

EXPORT int record(int device, cudaEvent_t* event) {
  return on_device(device, [=] {
    if (cudaError_t status = *event ? cudaSuccess : cudaEventCreate(event)) return status;
    return cudaEventRecord(*event, nullptr);
  });
}

EXPORT int elapsed(int device, float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return on_device(device, [=] {
    if (cudaError_t status = cudaEventSynchronize(end)) return status;
    return cudaEventElapsedTime(milliseconds, start, end);
  });
}
