// Error codes. Functions take enums as `int`, so that they also serve a file's own enums.
#pragma once

#include "../base.h"

#define CHOREO_CUDA_ERRORS(_row) \
  _row(cudaSuccess, 0, "no error") \
  _row(cudaErrorInvalidValue, 1, "invalid argument") \
  _row(cudaErrorMemoryAllocation, 2, "out of memory") \
  _row(cudaErrorInitializationError, 3, "initialization error") \
  _row(cudaErrorCudartUnloading, 4, "driver shutting down") \
  _row(cudaErrorInvalidConfiguration, 9, "invalid configuration argument") \
  _row(cudaErrorInvalidPitchValue, 12, "invalid pitch argument") \
  _row(cudaErrorInvalidDevicePointer, 17, "invalid device pointer") \
  _row(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy") \
  _row(cudaErrorInsufficientDriver, 35, \
       "CUDA driver version is insufficient for CUDA runtime version") \
  _row(cudaErrorInvalidDeviceFunction, 98, "invalid device function") \
  _row(cudaErrorNoDevice, 100, "no CUDA-capable device is detected") \
  _row(cudaErrorInvalidDevice, 101, "invalid device ordinal") \
  _row(cudaErrorNoKernelImageForDevice, 209, \
       "no kernel image is available for execution on the device") \
  _row(cudaErrorInvalidResourceHandle, 400, "invalid resource handle") \
  _row(cudaErrorNotReady, 600, "device not ready") \
  _row(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered") \
  _row(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch") \
  _row(cudaErrorLaunchTimeout, 702, "the launch timed out and was terminated") \
  _row(cudaErrorAssert, 710, "device-side assert triggered") \
  _row(cudaErrorHostMemoryAlreadyRegistered, 712, \
       "part or all of the requested memory range is already mapped") \
  _row(cudaErrorHostMemoryNotRegistered, 713, \
       "pointer does not correspond to a registered memory region") \
  _row(cudaErrorIllegalInstruction, 715, "an illegal instruction was encountered") \
  _row(cudaErrorMisalignedAddress, 716, "misaligned address") \
  _row(cudaErrorLaunchFailure, 719, "unspecified launch failure") \
  _row(cudaErrorNotSupported, 801, "operation not supported") \
  _row(cudaErrorUnknown, 999, "unknown error")

#define CHOREO_ENUMERATOR(name, number, text) name = number,
enum cudaError : int { CHOREO_CUDA_ERRORS(CHOREO_ENUMERATOR) };
using cudaError_t = cudaError;

#define CHOREO_NAME(name, number, text) \
  if (status == number) return #name;
inline const char* cudaGetErrorName(int status) {
  CHOREO_CUDA_ERRORS(CHOREO_NAME)
  return "unrecognized error code";
}

#define CHOREO_TEXT(name, number, text) \
  if (status == number) return text;
inline const char* cudaGetErrorString(int status) {
  CHOREO_CUDA_ERRORS(CHOREO_TEXT)
  return "unrecognized error code";
}

#undef CHOREO_TEXT
#undef CHOREO_NAME
#undef CHOREO_ENUMERATOR
#undef CHOREO_CUDA_ERRORS

namespace choreo::detail::co_cuda {

inline thread_local int last_error = 0;

inline cudaError_t fail(cudaError_t status) {
  last_error = status;
  return status;
}

inline cudaError_t require(bool holds, cudaError_t otherwise = cudaErrorInvalidValue) {
  return holds ? cudaSuccess : co_cuda::fail(otherwise);
}

template <class T>
cudaError_t answer(T* place, co_impl::NonDeduced<T> value) {
  if (place) *place = value;
  return co_cuda::require(place != nullptr);
}

}  // namespace choreo::detail::co_cuda

inline cudaError_t cudaPeekAtLastError() {
  return cudaError_t(choreo::detail::co_cuda::last_error);
}

inline cudaError_t cudaGetLastError() {
  const cudaError_t status = cudaPeekAtLastError();
  choreo::detail::co_cuda::last_error = 0;
  return status;
}
