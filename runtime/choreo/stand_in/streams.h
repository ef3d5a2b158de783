// Streams and events. Handles are taken as `void*`, so that a file's own typedefs of them serve
// too.
#pragma once

#include "resources.h"

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaHostFn_t = void (*)(void*);

constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2,
                   cudaEventInterprocess = 4;
// Macros, as constants could be read before they are initialised.
#ifndef cudaStreamLegacy
#define cudaStreamLegacy (reinterpret_cast<CUstream_st*>(1))
#endif
#ifndef cudaStreamPerThread
#define cudaStreamPerThread (reinterpret_cast<CUstream_st*>(2))
#endif

template <class Handle>
cudaError_t cudaStreamCreateWithFlags(Handle** stream, unsigned flags) {
  namespace co = choreo::detail::co_cuda;
  if (!stream || flags > cudaStreamNonBlocking) return co::fail(cudaErrorInvalidValue);
  const co::Locked resources;
  resources->stream_flags[++resources->last_handle] = flags;
  return co::answer(stream, reinterpret_cast<Handle*>(resources->last_handle));
}
template <class Handle>
cudaError_t cudaStreamCreateWithPriority(Handle** stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
template <class Handle>
cudaError_t cudaStreamCreate(Handle** stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

inline cudaError_t cudaStreamDestroy(void* stream) {
  namespace co = choreo::detail::co_cuda;
  return co::require(co::Locked()->stream_flags.erase(co::Address(stream)),
                     cudaErrorInvalidResourceHandle);
}

inline cudaError_t cudaStreamSynchronize(void* stream) {
  return choreo::detail::co_cuda::require_stream(stream);
}
inline cudaError_t cudaStreamQuery(void* stream) { return cudaStreamSynchronize(stream); }

inline cudaError_t cudaStreamGetFlags(void* stream, unsigned* flags) {
  namespace co = choreo::detail::co_cuda;
  if (const cudaError_t status = co::require_stream(stream)) return status;
  const co::Locked resources;
  const auto found = resources->stream_flags.find(co::Address(stream));
  return co::answer(flags, found == resources->stream_flags.end() ? 0 : found->second);
}

inline cudaError_t cudaLaunchHostFunc(void* stream, cudaHostFn_t function, void* data) {
  namespace co = choreo::detail::co_cuda;
  if (const cudaError_t status = co::require_stream(stream)) return status;
  if (function) function(data);
  return co::require(function != nullptr);
}

template <class Handle>
cudaError_t cudaEventCreateWithFlags(Handle** event, unsigned flags) {
  namespace co = choreo::detail::co_cuda;
  if (!event || flags >= 2 * cudaEventInterprocess) return co::fail(cudaErrorInvalidValue);
  const co::Locked resources;
  resources->events[++resources->last_handle].is_timed = !(flags & cudaEventDisableTiming);
  return co::answer(event, reinterpret_cast<Handle*>(resources->last_handle));
}
template <class Handle>
cudaError_t cudaEventCreate(Handle** event, unsigned flags = cudaEventDefault) {
  return cudaEventCreateWithFlags(event, flags);
}

inline cudaError_t cudaEventDestroy(void* event) {
  namespace co = choreo::detail::co_cuda;
  return co::require(co::Locked()->events.erase(co::Address(event)),
                     cudaErrorInvalidResourceHandle);
}

inline cudaError_t cudaEventRecord(void* event, void* stream = nullptr) {
  namespace co = choreo::detail::co_cuda;
  if (const cudaError_t status = co::require_stream(stream)) return status;
  const co::Locked resources;
  const auto found = resources->events.find(co::Address(event));
  if (found == resources->events.end()) return co::fail(cudaErrorInvalidResourceHandle);
  found->second.recorded = std::chrono::steady_clock::now();
  return cudaSuccess;
}

inline cudaError_t cudaEventSynchronize(void* event) {
  namespace co = choreo::detail::co_cuda;
  return co::require(co::Locked()->events.count(co::Address(event)),
                     cudaErrorInvalidResourceHandle);
}
inline cudaError_t cudaEventQuery(void* event) { return cudaEventSynchronize(event); }

inline cudaError_t cudaStreamWaitEvent(void* stream, void* event, unsigned = 0) {
  if (const cudaError_t status = cudaStreamSynchronize(stream)) return status;
  return cudaEventSynchronize(event);
}

inline cudaError_t cudaEventElapsedTime(float* milliseconds, void* start, void* stop) {
  namespace co = choreo::detail::co_cuda;
  const co::Locked resources;
  const auto time_of = [&](void* event) {
    const auto found = resources->events.find(co::Address(event));
    const bool is_timed = found != resources->events.end() && found->second.is_timed;
    return is_timed ? found->second.recorded : std::nullopt;
  };
  const auto first = time_of(start), last = time_of(stop);
  if (!first || !last) return co::fail(cudaErrorInvalidResourceHandle);
  return co::answer(milliseconds, std::chrono::duration<float, std::milli>(*last - *first).count());
}
