// The runtime's calls that allocate, copy and fill memory.
#include "host/runtime.h"

namespace oracle {
namespace {

std::map<u64, int>& devices_by_address() {
  static auto& devices = *new std::map<u64, int>;
  return devices;
}

cudaError_t allocate(void** address, Allocation::Kind kind, size_t bytes) {
  const HostCall call;
  if (!address) return report(cudaErrorInvalidValue);
  *address = nullptr;
  count_call("allocations");
  if (const cudaError_t refusal = refuse_if_capturing(); refusal || !bytes) return refusal;
  const Allocation* const made = device_memory().allocate(kind, bytes);
  if (!made) return report(cudaErrorMemoryAllocation);
  *address = reinterpret_cast<void*>(made->address);
  devices_by_address()[made->address] = current_device();
  return report(cudaSuccess);
}

cudaError_t release(void* address, Allocation::Kind kind) {
  const HostCall call;
  if (refuse_if_capturing() == cudaErrorStreamCaptureUnsupported) return cudaPeekAtLastError();
  if (!address) return report(cudaSuccess);
  count_call("waits");
  finish_device();
  const Allocation* const found = device_memory().find(u64(address));
  if (!found || found->address != u64(address)) return report(cudaErrorInvalidValue);
  if ((found->kind == Allocation::managed ? Allocation::device : found->kind) != kind)
    return report(cudaErrorInvalidValue);
  device_memory().release(*found);
  return report(cudaSuccess);
}

enum class Side { host, device, either };

// Null if the bytes are not all there, on that side.
u8* storage_of(const void* pointer, size_t bytes, Side side) {
  const u64 address = u64(pointer);
  const Allocation* const found = device_memory().find(address);
  if (!found) {
    const bool is_host = side != Side::device && !DeviceMemory::is_device_address(address);
    return is_host ? reinterpret_cast<u8*>(address) : nullptr;
  }
  if (!found->holds(address, bytes) || (side == Side::host && found->kind == Allocation::device))
    return nullptr;
  return found->storage + (address - found->address);
}

cudaError_t copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  count_call("transfers");
  if (const cudaError_t earlier = report(cudaSuccess); earlier || !bytes) return earlier;
  const auto side = [=](cudaMemcpyKind on_device) {
    if (kind == cudaMemcpyDefault) return Side::either;
    return kind == on_device || kind == cudaMemcpyDeviceToDevice ? Side::device : Side::host;
  };
  u8* const destination = storage_of(to, bytes, side(cudaMemcpyHostToDevice));
  const u8* const source = storage_of(from, bytes, side(cudaMemcpyDeviceToHost));
  if (!destination || !source) return report(cudaErrorInvalidValue);
  std::memmove(destination, source, bytes);
  return cudaSuccess;
}

cudaError_t fill(void* to, int value, size_t bytes) {
  if (const cudaError_t earlier = report(cudaSuccess); earlier || !bytes) return earlier;
  u8* const destination = storage_of(to, bytes, Side::device);
  if (!destination) return report(cudaErrorInvalidValue);
  std::memset(destination, value, bytes);
  return cudaSuccess;
}

// Null if the symbol is unknown. The gap after an allocation catches a wrong offset.
char* address_of_symbol(const void* symbol, size_t offset) {
  const HostCall call;
  const Allocation* const found = find_symbol(symbol);
  return found ? reinterpret_cast<char*>(found->address + offset) : nullptr;
}

}  // namespace
}  // namespace oracle

using namespace oracle;

extern "C" {

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return allocate(address, Allocation::device, bytes);
}
cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t) {
  return cudaMalloc(address, bytes);
}
cudaError_t cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height) {
  *pitch = round_up(width, 512);
  return cudaMalloc(address, *pitch * height);
}
cudaError_t cudaMallocManaged(void** address, size_t bytes, unsigned) {
  return allocate(address, Allocation::managed, bytes);
}
cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return allocate(address, Allocation::pinned, bytes);
}
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return cudaMallocHost(address, bytes);
}

cudaError_t cudaFree(void* address) { return release(address, Allocation::device); }
cudaError_t cudaFreeAsync(void* address, cudaStream_t) { return cudaFree(address); }
cudaError_t cudaFreeHost(void* address) { return release(address, Allocation::pinned); }

cudaError_t cudaHostRegister(void* address, size_t bytes, unsigned) {
  const HostCall call;
  if (!address || !bytes) return report(cudaErrorInvalidValue);
  if (const cudaError_t refusal = refuse_if_capturing()) return refusal;
  if (device_memory().find(u64(address))) return report(cudaErrorHostMemoryAlreadyRegistered);
  device_memory().adopt(address, bytes);
  return report(cudaSuccess);
}
cudaError_t cudaHostUnregister(void* address) { return release(address, Allocation::registered); }

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned) {
  const HostCall call;
  const Allocation* const found = device_memory().find(u64(on_host));
  if (!found || found->kind == Allocation::device) return report(cudaErrorInvalidValue);
  *on_device = on_host;
  return report(cudaSuccess);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const HostCall call;
  const Allocation* const found = device_memory().find(u64(pointer));
  *attributes = {};
  attributes->type = !found                               ? cudaMemoryTypeUnregistered
                     : found->kind == Allocation::device  ? cudaMemoryTypeDevice
                     : found->kind == Allocation::managed ? cudaMemoryTypeManaged
                                                          : cudaMemoryTypeHost;
  if (found) attributes->device = devices_by_address()[found->address];
  if (found) attributes->devicePointer = const_cast<void*>(pointer);
  if (attributes->type != cudaMemoryTypeDevice)
    attributes->hostPointer = const_cast<void*>(pointer);
  return report(cudaSuccess);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const HostCall call;
  if (const cudaError_t refusal = refuse_if_capturing()) return refusal;
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return submit_and_finish(stream, [=] { return copy(to, from, bytes, kind); });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  if (width > to_pitch || width > from_pitch) return report(cudaErrorInvalidPitchValue);
  for (size_t row = 0; row < height; ++row)
    if (const cudaError_t status =
            cudaMemcpyAsync(static_cast<u8*>(to) + row * to_pitch,
                            static_cast<const u8*>(from) + row * from_pitch, width, kind, stream))
      return status;
  return report(cudaSuccess);
}
cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return submit_and_finish(stream, [=] { return fill(to, value, bytes); });
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemsetAsync(to, value, bytes, nullptr);
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  *address = address_of_symbol(symbol, 0);
  return report(*address ? cudaSuccess : cudaErrorInvalidSymbol);
}
cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  const HostCall call;
  const Allocation* const found = find_symbol(symbol);
  if (found) *bytes = found->bytes;
  return report(found ? cudaSuccess : cudaErrorInvalidSymbol);
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  char* const to = address_of_symbol(symbol, offset);
  return to ? cudaMemcpyAsync(to, from, bytes, kind, stream) : report(cudaErrorInvalidSymbol);
}
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  const char* const from = address_of_symbol(symbol, offset);
  return from ? cudaMemcpyAsync(to, from, bytes, kind, stream) : report(cudaErrorInvalidSymbol);
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind, nullptr);
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, kind, nullptr);
}

}  // extern "C"
