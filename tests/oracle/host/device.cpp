// The runtime's errors, and its devices.
#include <atomic>
#include <utility>

#include "host/runtime.h"

namespace oracle {
namespace {

std::recursive_mutex host_mutex;
std::atomic<cudaError_t> context_error = cudaSuccess;
thread_local cudaError_t last_error = cudaSuccess;
thread_local int selected_device = 0;

std::map<std::pair<int, std::string>, long>& call_counts() {
  static auto& counts = *new std::map<std::pair<int, std::string>, long>;
  return counts;
}

struct ErrorText {
  cudaError_t status;
  const char *name, *meaning;
};

const ErrorText& text_of(cudaError_t status) {
#define NAMED(status) status, #status
  static const ErrorText known[] = {
      {NAMED(cudaSuccess), "no error"},
      {NAMED(cudaErrorInvalidValue), "invalid argument"},
      {NAMED(cudaErrorMemoryAllocation), "out of memory"},
      {NAMED(cudaErrorInvalidConfiguration), "invalid configuration argument"},
      {NAMED(cudaErrorInvalidPitchValue), "invalid pitch argument"},
      {NAMED(cudaErrorInvalidSymbol), "invalid device symbol"},
      {NAMED(cudaErrorMissingConfiguration), "__global__ function call is not configured"},
      {NAMED(cudaErrorInvalidDeviceFunction), "invalid device function"},
      {NAMED(cudaErrorInvalidDevice), "invalid device ordinal"},
      {NAMED(cudaErrorInvalidResourceHandle), "invalid resource handle"},
      {NAMED(cudaErrorSymbolNotFound), "named symbol not found"},
      {NAMED(cudaErrorAssert), "device-side assert triggered"},
      {NAMED(cudaErrorHostMemoryAlreadyRegistered), "the memory range is already mapped"},
      {NAMED(cudaErrorLaunchFailure), "unspecified launch failure"},
      {NAMED(cudaErrorNotReady), "device not ready"},
      {NAMED(cudaErrorIllegalState), "the operation cannot be performed in the present state"},
      {NAMED(cudaErrorStreamCaptureUnsupported), "operation not permitted during a capture"},
      {NAMED(cudaErrorStreamCaptureInvalidated), "an earlier error has invalidated the capture"},
      {NAMED(cudaErrorStreamCaptureUnmatched), "the capture was not begun in this stream"},
      {NAMED(cudaErrorStreamCaptureUnjoined), "a captured stream has unjoined work"},
      {NAMED(cudaErrorStreamCaptureIsolation), "dependency across the border of a capture"},
      {NAMED(cudaErrorStreamCaptureImplicit), "the legacy stream would depend on a capture"},
      {NAMED(cudaErrorCapturedEvent), "the event was last recorded in a capture"},
      {NAMED(cudaErrorInvalidClusterSize), "invalid cluster size"},
      {NAMED(cudaErrorUnknown), "unknown error"},
  };
#undef NAMED
  const auto matches = [=](const ErrorText& entry) { return entry.status == status; };
  return *std::find_if(std::begin(known), std::end(known) - 1, matches);
}

cudaDeviceProp properties() {
  const bool is_hopper = device_architecture() >= 90;
  cudaDeviceProp made = {};
  std::strcpy(made.name, is_hopper ? "Oracle H100" : "Oracle A100");
  made.major = device_architecture() / 10;
  made.totalGlobalMem = size_t(80) << 30;
  made.totalConstMem = 64 << 10;
  made.l2CacheSize = (is_hopper ? 50 : 40) << 20;
  made.sharedMemPerBlock = kDefaultSharedBytes;
  made.sharedMemPerBlockOptin = most_shared_bytes();
  made.reservedSharedMemPerBlock = kSharedStart;
  made.sharedMemPerMultiprocessor = most_shared_bytes() + kSharedStart;
  made.regsPerBlock = made.regsPerMultiprocessor = 65536;
  made.warpSize = kLanes;
  made.multiProcessorCount = multiprocessors();
  made.maxBlocksPerMultiProcessor = 32;
  made.maxThreadsPerMultiProcessor = 2 * kMostThreads;
  made.maxThreadsPerBlock = made.maxThreadsDim[0] = made.maxThreadsDim[1] = kMostThreads;
  made.maxThreadsDim[2] = 64;
  made.maxGridSize[0] = INT32_MAX;
  made.maxGridSize[1] = made.maxGridSize[2] = 65535;
  made.unifiedAddressing = made.managedMemory = made.canMapHostMemory = 1;
  made.clusterLaunch = is_hopper;
  return made;
}

int attribute_value(cudaDeviceAttr attribute) {
  const cudaDeviceProp device = properties();
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return device.major;
    case cudaDevAttrComputeCapabilityMinor: return device.minor;
    case cudaDevAttrMultiProcessorCount: return device.multiProcessorCount;
    case cudaDevAttrWarpSize: return device.warpSize;
    case cudaDevAttrMaxThreadsPerBlock: return device.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return device.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return device.maxBlocksPerMultiProcessor;
    case cudaDevAttrMaxBlockDimX: return device.maxThreadsDim[0];
    case cudaDevAttrMaxBlockDimY: return device.maxThreadsDim[1];
    case cudaDevAttrMaxBlockDimZ: return device.maxThreadsDim[2];
    case cudaDevAttrMaxGridDimX: return device.maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return device.maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return device.maxGridSize[2];
    case cudaDevAttrMaxRegistersPerBlock: return device.regsPerBlock;
    case cudaDevAttrMaxRegistersPerMultiprocessor: return device.regsPerMultiprocessor;
    case cudaDevAttrMaxSharedMemoryPerBlock: return int(device.sharedMemPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return int(device.sharedMemPerBlockOptin);
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return int(device.sharedMemPerMultiprocessor);
    case cudaDevAttrReservedSharedMemoryPerBlock: return int(device.reservedSharedMemPerBlock);
    case cudaDevAttrL2CacheSize: return device.l2CacheSize;
    case cudaDevAttrUnifiedAddressing: return device.unifiedAddressing;
    case cudaDevAttrManagedMemory: return device.managedMemory;
    case cudaDevAttrConcurrentManagedAccess: return device.managedMemory;
    case cudaDevAttrCanMapHostMemory: return device.canMapHostMemory;
    case cudaDevAttrClusterLaunch: return device.clusterLaunch;
    default: end_process(text("unknown device attribute %d", int(attribute)));
  }
}

bool exists(int device) { return 0 <= device && device < device_count(); }

template <class T>
cudaError_t answer(T* place, T value) {
  if (place) *place = value;
  return report(place ? cudaSuccess : cudaErrorInvalidValue);
}

}  // namespace

HostCall::HostCall() : lock(host_mutex) {}

cudaError_t report(cudaError_t status) {
  if (context_error) status = context_error;
  if (status) last_error = status;
  return status;
}

void break_context(cudaError_t status) { context_error = status; }

void count_call(const char* kind) { ++call_counts()[{selected_device, kind}]; }

int device_count() {
  static const char* const given = std::getenv("ORACLE_DEVICES");
  static const int count = given ? std::atoi(given) : 1;
  return count;
}

int current_device() { return selected_device; }

}  // namespace oracle

using namespace oracle;

extern "C" {

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, context_error); }
const char* cudaGetErrorName(cudaError_t status) { return text_of(status).name; }
const char* cudaGetErrorString(cudaError_t status) { return text_of(status).meaning; }

cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, device_count()); }
cudaError_t cudaGetDevice(int* device) { return answer(device, selected_device); }
cudaError_t cudaSetDevice(int device) {
  if (exists(device)) selected_device = device;
  return report(exists(device) ? cudaSuccess : cudaErrorInvalidDevice);
}
cudaError_t cudaSetDeviceFlags(unsigned) { return report(cudaSuccess); }
cudaError_t cudaDeviceReset() { return last_error = context_error = cudaSuccess; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* found, int device) {
  return exists(device) ? answer(found, properties()) : report(cudaErrorInvalidDevice);
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (!exists(device)) return report(cudaErrorInvalidDevice);
  return answer(value, attribute_value(attribute));
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  answer(free, properties().totalGlobalMem);
  return answer(total, properties().totalGlobalMem);
}

// How often the current device has had "launches", "waits", "allocations" or "transfers".
long oracle_calls(const char* kind) {
  const HostCall call;
  return call_counts()[{current_device(), kind}];
}

}  // extern "C"
