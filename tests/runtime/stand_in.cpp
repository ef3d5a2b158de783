// The stand-in for the CUDA runtime, used well and badly.
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>

#include <thread>

#include "expect.h"

bool failed(cudaError_t status, cudaError_t wanted) {
  return status == wanted && cudaPeekAtLastError() == wanted && cudaGetLastError() == wanted &&
         cudaGetLastError() == cudaSuccess;
}

__constant__ int table[3];

void allocations() {
  size_t before = 0, after = 0, total = 0, pitch = 0;
  cudaMemGetInfo(&before, &total);
  float *device = nullptr, *managed = nullptr, *pinned = nullptr, own[4];
  void* untyped = own;
  EXPECT(!cudaMalloc(&device, 400) && !cudaMallocManaged(&managed, 3 << 20) &&
         !cudaMallocHost(&pinned, 8));
  EXPECT(!cudaMemGetInfo(&after, &total) && before - after == 400 &&
         std::uintptr_t(device) % 256 == 0);
  const auto type_of = [](const void* pointer) {
    cudaPointerAttributes found = {};
    cudaPointerGetAttributes(&found, pointer);
    return found.type;
  };
  EXPECT(type_of(device + 99) == cudaMemoryTypeDevice && type_of(managed) == cudaMemoryTypeManaged);
  EXPECT(type_of(pinned) == cudaMemoryTypeHost && type_of(own) == cudaMemoryTypeUnregistered);
  EXPECT(!cudaMemPrefetchAsync(managed, 64, 0, nullptr) &&
         !cudaMemAdvise(managed, 64, cudaMemAdviseSetReadMostly, 0));
  EXPECT(!cudaHostRegister(own, sizeof own, 0) && !cudaHostGetDevicePointer(&untyped, own + 1, 0) &&
         untyped == own + 1);
  EXPECT(failed(cudaHostRegister(own + 1, 4, 0), cudaErrorHostMemoryAlreadyRegistered));
  EXPECT(!cudaHostUnregister(own) &&
         failed(cudaHostUnregister(own), cudaErrorHostMemoryNotRegistered));

  for (void* const wrong : {own, device + 1, pinned})
    EXPECT(failed(cudaFree(wrong), cudaErrorInvalidValue));
  EXPECT(failed(cudaFreeHost(device), cudaErrorInvalidValue));
  EXPECT(!cudaFree(device) && !cudaFree(managed) && !cudaFreeHost(pinned) && !cudaFree(0));
  EXPECT(failed(cudaFree(device), cudaErrorInvalidValue));
  EXPECT(failed(cudaMalloc(&untyped, size_t(-1)), cudaErrorMemoryAllocation) && !untyped);
  EXPECT(failed(cudaMallocPitch(&untyped, &pitch, size_t(1) << 40, size_t(1) << 40),
                cudaErrorMemoryAllocation));
  EXPECT(failed(cudaMalloc(static_cast<void**>(nullptr), 4), cudaErrorInvalidValue));
  EXPECT(!cudaMalloc(&untyped, 0) && !untyped && !cudaMemGetInfo(&after, &total) &&
         after == before);
}

void copies() {
  int given[6] = {1, 2, 3, 4, 5, 6}, back[6] = {}, *device = nullptr;
  size_t pitch = 0;
  EXPECT(!cudaMallocPitch(&device, &pitch, 12, 2) && pitch == 512 && !cudaMemset(device, 0, 1024));
  EXPECT(!cudaMemcpy2D(device, pitch, given, 12, 12, 2, cudaMemcpyHostToDevice));
  EXPECT(!cudaMemset2D(device + 1, pitch, 0xff, 4, 2));
  EXPECT(!cudaMemcpyAsync(back, device + 128, 16, cudaMemcpyDefault, cudaStreamPerThread));
  EXPECT(back[0] == 4 && back[1] == -1 && back[2] == 6 && back[3] == 0);
  EXPECT(failed(cudaMemcpy(device + 255, given, 8, cudaMemcpyHostToDevice), cudaErrorInvalidValue));
  EXPECT(failed(cudaMemcpy(back, nullptr, 8, cudaMemcpyDeviceToHost), cudaErrorInvalidValue));
  EXPECT(failed(cudaMemcpy(back, device, 8, 9), cudaErrorInvalidMemcpyDirection));
  EXPECT(failed(cudaMemset2D(device, pitch, 0, 4, 3), cudaErrorInvalidValue));
  EXPECT(failed(cudaMemset2D(device, 4, 0, 8, 2), cudaErrorInvalidPitchValue));
  EXPECT(!cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDefault));
  EXPECT(!cudaMemcpyToSymbol(table, given, 8, 4) && !cudaMemcpyFromSymbol(back, table, 12) &&
         back[2] == 2);
  EXPECT(failed(cudaMemcpyToSymbol(table, given, 16), cudaErrorInvalidValue));
  EXPECT(!cudaDeviceReset() && failed(cudaFree(device), cudaErrorInvalidValue));
}

bool is_default(detail::stream queue) { return !queue; }

void streams_and_events() {
  cudaStream_t queue = nullptr;
  cudaEvent_t start = nullptr, stop = nullptr, untimed = nullptr;
  unsigned flags = 0;
  float milliseconds = 0;
  EXPECT(!cudaStreamCreateWithFlags(&queue, cudaStreamNonBlocking) &&
         !cudaStreamGetFlags(queue, &flags) && flags == 1);
  EXPECT(!is_default(queue) && is_default(0) && is_default(nullptr));
  EXPECT(!cudaEventCreate(&start) && !cudaEventCreate(&stop) &&
         !cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  EXPECT(!cudaEventRecord(start) && !cudaEventRecord(untimed, 0));
  EXPECT(failed(cudaEventElapsedTime(&milliseconds, start, stop), cudaErrorInvalidResourceHandle));
  const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(3)); };
  EXPECT(!cudaLaunchHostFunc(queue, pause, nullptr) && !cudaEventRecord(stop, queue));
  EXPECT(!cudaStreamWaitEvent(0, stop) && !cudaEventSynchronize(stop) && !cudaStreamQuery(queue));
  EXPECT(!cudaEventElapsedTime(&milliseconds, start, stop) && milliseconds >= 3 &&
         milliseconds < 3000);
  EXPECT(
      failed(cudaEventElapsedTime(&milliseconds, untimed, stop), cudaErrorInvalidResourceHandle));
  EXPECT(!cudaEventDestroy(start) &&
         failed(cudaEventRecord(start), cudaErrorInvalidResourceHandle));
  EXPECT(!cudaStreamDestroy(queue) &&
         failed(cudaStreamSynchronize(queue), cudaErrorInvalidResourceHandle));
  EXPECT(failed(cudaStreamDestroy(0), cudaErrorInvalidResourceHandle));
}

void the_device() {
  int count = 0, chosen = -1, shared = 0;
  size_t limit = 0;
  cudaDeviceProp card = {};
  EXPECT(cuInit(0) == CUDA_SUCCESS && !cudaGetDeviceCount(&count) && count == 1);
  EXPECT(!cudaSetDevice(0) && !cudaGetDevice(&chosen) && chosen == 0);
  EXPECT(!cudaGetDeviceProperties(&card, 0) && card.major == 9 && card.minor == 0 &&
         card.multiProcessorCount == 132);
  EXPECT(!cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0) &&
         shared == 232448);
  EXPECT(!cudaDeviceSetLimit(cudaLimitStackSize, 9) &&
         !cudaDeviceGetLimit(&limit, cudaLimitStackSize) && limit == 9);
  EXPECT(failed(cudaGetDeviceProperties(&card, 1), cudaErrorInvalidDevice));
  EXPECT(failed(cudaDeviceGetAttribute(&shared, 9999, 0), cudaErrorInvalidValue));
  std::thread([] { cudaSetDevice(1); }).join();
  EXPECT(!cudaGetLastError() && !cudaDeviceSynchronize());
  EXPECT(cudaGetErrorName(cudaErrorNotReady) == std::string("cudaErrorNotReady"));
  EXPECT(cudaGetErrorString(cudaErrorMemoryAllocation) == std::string("out of memory"));
}

int main() {
  allocations();
  copies();
  streams_and_events();
  the_device();
  return verdict();
}
