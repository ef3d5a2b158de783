// Allocations, copies and fills.
#pragma once

#include "../blocks.h"
#include "resources.h"

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};
enum cudaMemoryType {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeHost,
  cudaMemoryTypeDevice,
  cudaMemoryTypeManaged
};
enum cudaMemoryAdvise {
  cudaMemAdviseSetReadMostly = 1,
  cudaMemAdviseUnsetReadMostly,
  cudaMemAdviseSetPreferredLocation,
  cudaMemAdviseUnsetPreferredLocation,
  cudaMemAdviseSetAccessedBy,
  cudaMemAdviseUnsetAccessedBy
};
enum cudaMemLocationType {
  cudaMemLocationTypeInvalid,
  cudaMemLocationTypeDevice,
  cudaMemLocationTypeHost
};

constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocPortable = 1, cudaHostAllocMapped = 2,
                   cudaHostAllocWriteCombined = 4;
constexpr unsigned cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1,
                   cudaHostRegisterMapped = 2;
constexpr unsigned cudaMemAttachGlobal = 1, cudaMemAttachHost = 2;
constexpr int cudaCpuDeviceId = -1;

struct cudaMemLocation {
  cudaMemLocationType type;
  int id;
};

struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
  void *devicePointer, *hostPointer;
};

namespace choreo::detail::co_cuda {

template <class T>
cudaError_t allocate(T** result, size_t bytes, Origin origin) {
  if (const cudaError_t status = co_cuda::answer(result, nullptr); status || !bytes) return status;
  const Locked resources;
  const size_t used = origin == Origin::device ? resources->device_bytes_used : 0;
  const bool is_huge = bytes >= co_impl::huge_page;
  void* start = nullptr;
  if (bytes > device_bytes - used ||
      posix_memalign(&start, is_huge ? co_impl::huge_page : 256, bytes))
    return fail(cudaErrorMemoryAllocation);
#ifdef MADV_HUGEPAGE
  if (is_huge) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  co_impl::poison(start, bytes);
  resources->allocations[Address(start)] = {start, bytes, origin};
  if (origin == Origin::device) resources->device_bytes_used += bytes;
  return co_cuda::answer(result, static_cast<T*>(start));
}

// Whether `pointer` was the start of such an allocation.
inline bool release(void* pointer, Origin origin) {
  const Locked resources;
  const auto found = resources->allocations.find(Address(pointer));
  if (found == resources->allocations.end() || found->second.origin != origin) return false;
  if (origin == Origin::device) resources->device_bytes_used -= found->second.bytes;
  if (origin != Origin::registered) std::free(pointer);
  resources->allocations.erase(found);
  return true;
}

// Memory from elsewhere passes as the device's too, as `__device__` variables are such memory.
inline cudaError_t require_rows(const void* first, size_t pitch, size_t width, size_t height) {
  if (width > pitch) return fail(cudaErrorInvalidPitchValue);
  const Locked resources;
  const Allocation* const holder = resources->holder_of(first);
  const size_t room =
      holder ? holder->bytes - (Address(first) - Address(holder->start)) : device_bytes;
  return require(first && width <= room && height - 1 <= (room - width) / pitch);
}

template <class T>
void* symbol_bytes(const T& symbol, size_t bytes, size_t offset) {
  const bool fits = offset <= sizeof symbol && bytes <= sizeof symbol - offset;
  return fits ? const_cast<char*>(reinterpret_cast<const char*>(&symbol)) + offset : nullptr;
}

}  // namespace choreo::detail::co_cuda

template <class T>
cudaError_t cudaMalloc(T** result, std::size_t bytes) {
  namespace co = choreo::detail::co_cuda;
  return co::allocate(result, bytes, co::Origin::device);
}
template <class T>
cudaError_t cudaMallocAsync(T** result, std::size_t bytes, void* stream) {
  if (const cudaError_t status = choreo::detail::co_cuda::require_stream(stream)) return status;
  return cudaMalloc(result, bytes);
}
template <class T>
cudaError_t cudaMallocPitch(T** result, std::size_t* pitch, std::size_t width, std::size_t height) {
  namespace co = choreo::detail::co_cuda;
  const std::size_t padded = choreo::detail::co_impl::round_up(width, 512);
  if (const cudaError_t status = co::answer(pitch, padded)) return status;
  std::size_t bytes = 0;
  const bool overflows = padded < width || __builtin_mul_overflow(padded, height, &bytes);
  return cudaMalloc(result, overflows ? SIZE_MAX : bytes);
}
template <class T>
cudaError_t cudaMallocManaged(T** result, std::size_t bytes, unsigned = cudaMemAttachGlobal) {
  namespace co = choreo::detail::co_cuda;
  return co::allocate(result, bytes, co::Origin::managed);
}
template <class T>
cudaError_t cudaMallocHost(T** result, std::size_t bytes, unsigned = cudaHostAllocDefault) {
  namespace co = choreo::detail::co_cuda;
  return co::allocate(result, bytes, co::Origin::pinned);
}
template <class T>
cudaError_t cudaHostAlloc(T** result, std::size_t bytes, unsigned flags) {
  return cudaMallocHost(result, bytes, flags);
}

inline cudaError_t cudaFree(void* pointer) {
  namespace co = choreo::detail::co_cuda;
  return co::require(!pointer || co::release(pointer, co::Origin::device) ||
                     co::release(pointer, co::Origin::managed));
}
inline cudaError_t cudaFreeAsync(void* pointer, void* stream) {
  if (const cudaError_t status = choreo::detail::co_cuda::require_stream(stream)) return status;
  return cudaFree(pointer);
}
inline cudaError_t cudaFreeHost(void* pointer) {
  namespace co = choreo::detail::co_cuda;
  return co::require(!pointer || co::release(pointer, co::Origin::pinned));
}

inline cudaError_t cudaHostRegister(void* pointer, std::size_t bytes, unsigned) {
  namespace co = choreo::detail::co_cuda;
  if (!pointer || !bytes) return co::fail(cudaErrorInvalidValue);
  const co::Locked resources;
  const auto next = resources->allocations.upper_bound(co::Address(pointer));
  if (resources->holder_of(pointer) ||
      (next != resources->allocations.end() && next->first - co::Address(pointer) < bytes))
    return co::fail(cudaErrorHostMemoryAlreadyRegistered);
  resources->allocations[co::Address(pointer)] = {pointer, bytes, co::Origin::registered};
  return cudaSuccess;
}
inline cudaError_t cudaHostUnregister(void* pointer) {
  namespace co = choreo::detail::co_cuda;
  return co::require(co::release(pointer, co::Origin::registered),
                     cudaErrorHostMemoryNotRegistered);
}

inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* pointer) {
  namespace co = choreo::detail::co_cuda;
  const co::Locked resources;
  const co::Allocation* const holder = resources->holder_of(pointer);
  void* const same = const_cast<void*>(pointer);
  if (!holder) return co::answer(found, {cudaMemoryTypeUnregistered, -2, nullptr, same});
  if (holder->origin == co::Origin::device)
    return co::answer(found, {cudaMemoryTypeDevice, 0, same, nullptr});
  const bool is_managed = holder->origin == co::Origin::managed;
  return co::answer(found,
                    {is_managed ? cudaMemoryTypeManaged : cudaMemoryTypeHost, 0, same, same});
}

template <class T>
cudaError_t cudaHostGetDevicePointer(T** result, void* pointer, unsigned) {
  namespace co = choreo::detail::co_cuda;
  if (!co::Locked()->holder_of(pointer)) return co::fail(cudaErrorInvalidValue);
  return co::answer(result, static_cast<T*>(pointer));
}

inline cudaError_t cudaMemGetInfo(std::size_t* available, std::size_t* total) {
  namespace co = choreo::detail::co_cuda;
  if (available) *available = co::device_bytes - co::Locked()->device_bytes_used;
  if (total) *total = co::device_bytes;
  return cudaSuccess;
}

// Hints, whose later parameters differ between versions of CUDA.
template <class... Hints>
cudaError_t cudaMemPrefetchAsync(const void* pointer, std::size_t bytes, Hints...) {
  return bytes ? choreo::detail::co_cuda::require_rows(pointer, bytes, bytes, 1) : cudaSuccess;
}
template <class... Hints>
cudaError_t cudaMemAdvise(const void* pointer, std::size_t bytes, Hints...) {
  return cudaMemPrefetchAsync(pointer, bytes);
}

inline cudaError_t cudaMemcpy2DAsync(void* dst, std::size_t dst_pitch, const void* src,
                                     std::size_t src_pitch, std::size_t width, std::size_t height,
                                     int kind, void* stream = nullptr) {
  namespace co = choreo::detail::co_cuda;
  if (kind < 0 || kind > cudaMemcpyDefault) return co::fail(cudaErrorInvalidMemcpyDirection);
  if (const cudaError_t status = co::require_stream(stream); status || !width || !height)
    return status;
  if (const cudaError_t status = co::require_rows(dst, dst_pitch, width, height)) return status;
  if (const cudaError_t status = co::require_rows(src, src_pitch, width, height)) return status;
  for (std::size_t row = 0; row < height; ++row)
    std::memmove(static_cast<char*>(dst) + row * dst_pitch,
                 static_cast<const char*>(src) + row * src_pitch, width);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpy2D(void* dst, std::size_t dst_pitch, const void* src,
                                std::size_t src_pitch, std::size_t width, std::size_t height,
                                int kind) {
  return cudaMemcpy2DAsync(dst, dst_pitch, src, src_pitch, width, height, kind);
}
inline cudaError_t cudaMemcpyAsync(void* dst, const void* src, std::size_t bytes, int kind,
                                   void* stream = nullptr) {
  return cudaMemcpy2DAsync(dst, bytes, src, bytes, bytes, 1, kind, stream);
}
inline cudaError_t cudaMemcpy(void* dst, const void* src, std::size_t bytes, int kind) {
  return cudaMemcpyAsync(dst, src, bytes, kind);
}

template <class T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* src, std::size_t bytes,
                               std::size_t offset = 0, int kind = cudaMemcpyHostToDevice) {
  static_assert(!std::is_const_v<T>, "on a CPU, a const symbol cannot be written");
  return cudaMemcpy(choreo::detail::co_cuda::symbol_bytes(symbol, bytes, offset), src, bytes, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* dst, const T& symbol, std::size_t bytes,
                                 std::size_t offset = 0, int kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpy(dst, choreo::detail::co_cuda::symbol_bytes(symbol, bytes, offset), bytes, kind);
}

inline cudaError_t cudaMemset2DAsync(void* dst, std::size_t pitch, int value, std::size_t width,
                                     std::size_t height, void* stream = nullptr) {
  namespace co = choreo::detail::co_cuda;
  if (const cudaError_t status = co::require_stream(stream); status || !width || !height)
    return status;
  if (const cudaError_t status = co::require_rows(dst, pitch, width, height)) return status;
  for (std::size_t row = 0; row < height; ++row)
    std::memset(static_cast<char*>(dst) + row * pitch, value, width);
  return cudaSuccess;
}
inline cudaError_t cudaMemset2D(void* dst, std::size_t pitch, int value, std::size_t width,
                                std::size_t height) {
  return cudaMemset2DAsync(dst, pitch, value, width, height);
}
inline cudaError_t cudaMemsetAsync(void* dst, int value, std::size_t bytes,
                                   void* stream = nullptr) {
  return cudaMemset2DAsync(dst, bytes, value, bytes, 1, stream);
}
inline cudaError_t cudaMemset(void* dst, int value, std::size_t bytes) {
  return cudaMemsetAsync(dst, value, bytes);
}
