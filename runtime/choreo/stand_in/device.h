// The one device. It has the figures of an H100, so that programs which ask for sm_90 go on.
#pragma once

#include "resources.h"

#ifndef CUDART_VERSION
#define CUDART_VERSION 12080
#endif
#ifndef CUDA_VERSION
#define CUDA_VERSION 12080
#endif

struct cudaDeviceProp {
  char name[256];
  std::size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin,
      sharedMemPerMultiprocessor, reservedSharedMemPerBlock, memPitch, textureAlignment;
  int major, minor, multiProcessorCount, warpSize, regsPerBlock, regsPerMultiprocessor;
  int maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor;
  int maxThreadsDim[3], maxGridSize[3];
  int clockRate, memoryClockRate, memoryBusWidth, l2CacheSize, persistingL2CacheMaxSize;
  int asyncEngineCount, concurrentKernels, deviceOverlap, cooperativeLaunch, clusterLaunch;
  int unifiedAddressing, managedMemory, concurrentManagedAccess, canMapHostMemory,
      memoryPoolsSupported, streamPrioritiesSupported;
  int integrated, ECCEnabled, computeMode, kernelExecTimeoutEnabled, isMultiGpuBoard;
  int pciBusID, pciDeviceID, pciDomainID;
};

// Each attribute, its number, and the property that it reads.
#define CHOREO_CUDA_ATTRIBUTES(_row) \
  _row(cudaDevAttrMaxThreadsPerBlock, 1, maxThreadsPerBlock) \
  _row(cudaDevAttrMaxBlockDimX, 2, maxThreadsDim[0]) \
  _row(cudaDevAttrMaxBlockDimY, 3, maxThreadsDim[1]) \
  _row(cudaDevAttrMaxBlockDimZ, 4, maxThreadsDim[2]) \
  _row(cudaDevAttrMaxGridDimX, 5, maxGridSize[0]) \
  _row(cudaDevAttrMaxGridDimY, 6, maxGridSize[1]) \
  _row(cudaDevAttrMaxGridDimZ, 7, maxGridSize[2]) \
  _row(cudaDevAttrMaxSharedMemoryPerBlock, 8, sharedMemPerBlock) \
  _row(cudaDevAttrTotalConstantMemory, 9, totalConstMem) \
  _row(cudaDevAttrWarpSize, 10, warpSize) \
  _row(cudaDevAttrMaxRegistersPerBlock, 12, regsPerBlock) \
  _row(cudaDevAttrClockRate, 13, clockRate) \
  _row(cudaDevAttrMultiProcessorCount, 16, multiProcessorCount) \
  _row(cudaDevAttrIntegrated, 18, integrated) \
  _row(cudaDevAttrCanMapHostMemory, 19, canMapHostMemory) \
  _row(cudaDevAttrComputeMode, 20, computeMode) \
  _row(cudaDevAttrConcurrentKernels, 31, concurrentKernels) \
  _row(cudaDevAttrEccEnabled, 32, ECCEnabled) \
  _row(cudaDevAttrMemoryClockRate, 36, memoryClockRate) \
  _row(cudaDevAttrGlobalMemoryBusWidth, 37, memoryBusWidth) \
  _row(cudaDevAttrL2CacheSize, 38, l2CacheSize) \
  _row(cudaDevAttrMaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor) \
  _row(cudaDevAttrAsyncEngineCount, 40, asyncEngineCount) \
  _row(cudaDevAttrUnifiedAddressing, 41, unifiedAddressing) \
  _row(cudaDevAttrComputeCapabilityMajor, 75, major) \
  _row(cudaDevAttrComputeCapabilityMinor, 76, minor) \
  _row(cudaDevAttrMaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor) \
  _row(cudaDevAttrMaxRegistersPerMultiprocessor, 82, regsPerMultiprocessor) \
  _row(cudaDevAttrManagedMemory, 83, managedMemory) \
  _row(cudaDevAttrConcurrentManagedAccess, 89, concurrentManagedAccess) \
  _row(cudaDevAttrCooperativeLaunch, 95, cooperativeLaunch) \
  _row(cudaDevAttrMaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin) \
  _row(cudaDevAttrMaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor) \
  _row(cudaDevAttrMaxPersistingL2CacheSize, 108, persistingL2CacheMaxSize) \
  _row(cudaDevAttrReservedSharedMemoryPerBlock, 111, reservedSharedMemPerBlock) \
  _row(cudaDevAttrMemoryPoolsSupported, 115, memoryPoolsSupported) \
  _row(cudaDevAttrClusterLaunch, 120, clusterLaunch)

#define CHOREO_ENUMERATOR(name, number, property) name = number,
enum cudaDeviceAttr { CHOREO_CUDA_ATTRIBUTES(CHOREO_ENUMERATOR) };
#undef CHOREO_ENUMERATOR

enum cudaComputeMode {
  cudaComputeModeDefault,
  cudaComputeModeExclusive,
  cudaComputeModeProhibited
};
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual
};
enum cudaLimit {
  cudaLimitStackSize,
  cudaLimitPrintfFifoSize,
  cudaLimitMallocHeapSize,
  cudaLimitMaxL2FetchGranularity = 5,
  cudaLimitPersistingL2CacheSize
};
constexpr unsigned cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1,
                   cudaDeviceScheduleYield = 2, cudaDeviceScheduleBlockingSync = 4,
                   cudaDeviceMapHost = 8;

inline cudaError_t cudaGetDeviceCount(int* count) {
  return choreo::detail::co_cuda::answer(count, 1);
}
inline cudaError_t cudaGetDevice(int* device) { return choreo::detail::co_cuda::answer(device, 0); }
inline cudaError_t cudaSetDevice(int device) {
  return choreo::detail::co_cuda::require(device == 0, cudaErrorInvalidDevice);
}
inline cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) {
  return cudaGetDevice(device);
}

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  if (const cudaError_t status = cudaSetDevice(device)) return status;
  cudaDeviceProp card = {};
  constexpr char name[] = "CPU standing in for an NVIDIA H100";
  std::memcpy(card.name, name, sizeof name);
  card.major = 9;
  card.totalGlobalMem = choreo::detail::co_cuda::device_bytes;
  card.totalConstMem = 64 << 10;
  card.sharedMemPerBlock = 48 << 10;
  card.sharedMemPerBlockOptin = 227 << 10;
  card.sharedMemPerMultiprocessor = 228 << 10;
  card.reservedSharedMemPerBlock = 1 << 10;
  card.memPitch = INT32_MAX;
  card.textureAlignment = 512;
  card.multiProcessorCount = 132;
  card.warpSize = card.maxBlocksPerMultiProcessor = 32;
  card.regsPerBlock = card.regsPerMultiprocessor = 64 << 10;
  card.maxThreadsPerBlock = card.maxThreadsDim[0] = card.maxThreadsDim[1] = 1024;
  card.maxThreadsDim[2] = 64;
  card.maxThreadsPerMultiProcessor = 2048;
  card.maxGridSize[0] = INT32_MAX;
  card.maxGridSize[1] = card.maxGridSize[2] = 65535;
  card.clockRate = 1980000;
  card.memoryClockRate = 2619000;
  card.memoryBusWidth = 5120;
  card.l2CacheSize = 50 << 20;
  card.persistingL2CacheMaxSize = 30 << 20;
  card.asyncEngineCount = 3;
  card.concurrentKernels = card.deviceOverlap = card.cooperativeLaunch = card.clusterLaunch = 1;
  card.unifiedAddressing = card.managedMemory = card.concurrentManagedAccess = 1;
  card.canMapHostMemory = card.memoryPoolsSupported = card.streamPrioritiesSupported = 1;
  return choreo::detail::co_cuda::answer(result, card);
}

#define CHOREO_READ(name, number, property) \
  if (attribute == number) return co::answer(result, int(card.property));
inline cudaError_t cudaDeviceGetAttribute(int* result, int attribute, int device) {
  namespace co = choreo::detail::co_cuda;
  cudaDeviceProp card = {};
  if (const cudaError_t status = cudaGetDeviceProperties(&card, device)) return status;
  CHOREO_CUDA_ATTRIBUTES(CHOREO_READ)
  return co::fail(cudaErrorInvalidValue);
}
#undef CHOREO_READ
#undef CHOREO_CUDA_ATTRIBUTES

inline cudaError_t cudaRuntimeGetVersion(int* version) {
  return choreo::detail::co_cuda::answer(version, 12080);
}
inline cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetLimit(std::size_t* result, int limit) {
  namespace co = choreo::detail::co_cuda;
  const co::Locked resources;
  const auto found = resources->limits.find(limit);
  if (found != resources->limits.end()) return co::answer(result, found->second);
  constexpr std::size_t defaults[] = {1 << 10, 1 << 20, 8 << 20, 0, 0, 64, 0};
  if (limit < 0 || limit > cudaLimitPersistingL2CacheSize) return co::fail(cudaErrorInvalidValue);
  return co::answer(result, defaults[limit]);
}
inline cudaError_t cudaDeviceSetLimit(int limit, std::size_t value) {
  std::size_t old;
  if (const cudaError_t status = cudaDeviceGetLimit(&old, limit)) return status;
  choreo::detail::co_cuda::Locked()->limits[limit] = value;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceReset() {
  namespace co = choreo::detail::co_cuda;
  const co::Locked resources;
  for (const auto& entry : resources->allocations)
    if (entry.second.origin != co::Origin::registered) std::free(entry.second.start);
  resources->allocations.clear();
  resources->device_bytes_used = 0;
  resources->stream_flags.clear();
  resources->events.clear();
  resources->limits.clear();
  return cudaSuccess;
}

// There is never work to wait for, and nothing to tune or profile.
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaThreadSynchronize() { return cudaSuccess; }
inline cudaError_t cudaSetDeviceFlags(unsigned) { return cudaSuccess; }
inline cudaError_t cudaDeviceSetCacheConfig(int) { return cudaSuccess; }
inline cudaError_t cudaCtxResetPersistingL2Cache() { return cudaSuccess; }
inline cudaError_t cudaProfilerStart() { return cudaSuccess; }
inline cudaError_t cudaProfilerStop() { return cudaSuccess; }

// Of the driver's interface, only what programs call before they turn to the runtime's.
enum CUresult { CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE };
inline CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }
