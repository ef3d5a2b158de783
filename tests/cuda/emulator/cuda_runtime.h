// A stand-in for CUDA, so that g++ can build generated code and run its kernels. See emulator.cpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>

#define __global__
#define __shared__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)
#define __builtin_assume(condition) ((condition) || (emulator::fail("a false assumption"), true))

struct dim3 {
  unsigned x;
  dim3(unsigned count = 1) : x(count) {}
};
struct __attribute__((aligned(16), may_alias)) uint4 {
  unsigned x, y, z, w;
};
extern dim3 threadIdx, blockIdx, blockDim;
using cudaStream_t = void*;

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorLaunchFailure };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaMemoryType {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeHost,
  cudaMemoryTypeDevice,
  cudaMemoryTypeManaged
};
enum cudaDeviceAttr {
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrConcurrentManagedAccess,
  cudaDevAttrMultiProcessorCount
};
constexpr unsigned cudaHostRegisterPortable = 1, cudaHostRegisterMapped = 2;
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
  void* devicePointer;
};
struct cudaFuncAttributes {
  size_t sharedSizeBytes;
};

namespace emulator {

// What a test can ask about, or arrange.
struct Record {
  long live_allocations, uploaded_bytes, downloaded_bytes, async_bytes;
  long allocations, synchronizations;
  cudaStream_t last_stream;  // of a launch
  int shared_bytes[2] = {227 << 10, 99 << 10};  // for a block, on each of two devices
  bool can_pin = true;
  long calls_until_failure;  // When it counts down to 0, that call of the CUDA API fails.
};
extern Record record;

[[noreturn]] void fail(const char* fault);
void require_on_device(const void* address);
cudaError_t allow_shared(const void* kernel, int bytes);
cudaError_t launch(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes,
                   void (*run)(const void* kernel, void** arguments), void** arguments);

template <class T>
void inspect(const T& argument) {
  if constexpr (std::is_pointer_v<T>) require_on_device(argument);
}

template <class... Parameters, size_t... Positions>
void call(void (*kernel)(Parameters...), [[maybe_unused]] void** arguments,
          std::index_sequence<Positions...>) {
  if (threadIdx.x == 0) (inspect(*static_cast<Parameters*>(arguments[Positions])), ...);
  kernel(*static_cast<Parameters*>(arguments[Positions])...);
}

// Lets other threads run first, as they might.
void prepare_atomic(const void* place);

template <class T, class Update>
T atomic(T* place, Update update) {
  prepare_atomic(place);
  const T old = *place;
  *place = update(old);
  return old;
}

template <class T>
using Wrapping = std::conditional_t<std::is_same_v<T, int>, unsigned, T>;

}  // namespace emulator

cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaMallocManaged(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemcpy(void* dst, const void* src, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* address);
cudaError_t cudaHostRegister(void* memory, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void* memory);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaDeviceReset();
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t status);

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  return emulator::allow_shared(reinterpret_cast<const void*>(kernel), bytes);
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel*) {
  return *attributes = {}, cudaSuccess;
}

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  emulator::record.last_stream = stream;
  const auto run = [](const void* erased, void** given) {
    emulator::call(reinterpret_cast<void (*)(Parameters...)>(erased), given,
                   std::index_sequence_for<Parameters...>());
  };
  return emulator::launch(reinterpret_cast<const void*>(kernel), grid, block, shared_bytes, run,
                          arguments);
}

int __syncthreads_count(int value);
unsigned __ballot_sync(unsigned mask, int value);
inline void __syncthreads() { __syncthreads_count(0); }
inline void __syncwarp() { __ballot_sync(~0u, 0); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  static T offered[1024];
  offered[threadIdx.x] = value;
  __syncwarp();
  value = offered[threadIdx.x ^ distance];
  __syncwarp();
  return value;
}

#define EMULATED_ATOMIC(name, updated)                                                 \
  template <class T>                                                                   \
  T name(T* place, std::common_type_t<T> value) {                                      \
    using Wrapping [[maybe_unused]] = emulator::Wrapping<T>;                           \
    return emulator::atomic(place, [=]([[maybe_unused]] T old) { return T(updated); }); \
  }
EMULATED_ATOMIC(atomicAdd, Wrapping(old) + Wrapping(value))
EMULATED_ATOMIC(atomicSub, Wrapping(old) - Wrapping(value))
EMULATED_ATOMIC(atomicMin, value < old ? value : old)
EMULATED_ATOMIC(atomicMax, value > old ? value : old)
EMULATED_ATOMIC(atomicExch, value)
EMULATED_ATOMIC(atomicAnd, old & value)
EMULATED_ATOMIC(atomicOr, old | value)
EMULATED_ATOMIC(atomicXor, old ^ value)
#undef EMULATED_ATOMIC

template <class T>
T atomicCAS(T* place, T wanted, T value) {
  return emulator::atomic(place, [=](T old) { return old == wanted ? value : old; });
}
