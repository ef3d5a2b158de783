// The driver: cuTensorMapEncodeTiled, which programs reach through the runtime, and what tells a
// device's architecture.
#include <cuda.h>

#include "host/runtime.h"
#include "machine/tensor_map.h"

namespace oracle {
namespace {

const char* element_name(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return "u8";
    case CU_TENSOR_MAP_DATA_TYPE_UINT16: return "u16";
    case CU_TENSOR_MAP_DATA_TYPE_UINT32: return "u32";
    case CU_TENSOR_MAP_DATA_TYPE_INT32: return "s32";
    case CU_TENSOR_MAP_DATA_TYPE_UINT64: return "u64";
    case CU_TENSOR_MAP_DATA_TYPE_INT64: return "s64";
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16: return "f16";
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return "bf16";
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ: return "f32";
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ: return "tf32";
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return "f64";
    default: return nullptr;
  }
}

bool is_between(u64 value, u64 least, u64 most) { return least <= value && value <= most; }

}  // namespace
}  // namespace oracle

using namespace oracle;

extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return 0 <= ordinal && ordinal < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const bool failed = cudaDeviceGetAttribute(value, cudaDeviceAttr(attribute), device);
  return failed ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void* base, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE)
    end_process("interleaved tensor maps are unknown");
  const char* const name = element_name(type);
  if (!encoded || u64(encoded) % 64 || !name || !is_between(rank, 1, TensorMap::kMostDimensions) ||
      !base || u64(base) % 16 || !extents || (rank > 1 && !strides) || !box || !steps ||
      swizzle > CU_TENSOR_MAP_SWIZZLE_128B || promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B)
    return CUDA_ERROR_INVALID_VALUE;

  TensorMap map = {};
  map.signature = TensorMap::kSignature;
  map.base = u64(base);
  map.rank = u8(rank);
  map.swizzle_bytes = u8(16 << swizzle);
  map.fills_with_nan = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  std::strcpy(map.element, name);
  for (u32 dim = 0; dim < rank; ++dim) {
    const u64 stride = dim ? strides[dim - 1] : 0;
    if (!is_between(extents[dim], 1, u64(1) << 32) || stride % 16 || stride >= u64(1) << 40 ||
        !is_between(box[dim], 1, 256) || !is_between(steps[dim], 1, 8))
      return CUDA_ERROR_INVALID_VALUE;
    map.extent[dim] = extents[dim];
    map.stride_bytes[dim] = stride;
    map.box[dim] = u16(box[dim]);
    map.step[dim] = u8(steps[dim]);
  }
  const Type element = *type_named(name);
  const u32 width = box[0] * element.bytes();
  if (width % 16 || (swizzle != CU_TENSOR_MAP_SWIZZLE_NONE && width > map.swizzle_bytes) ||
      (map.fills_with_nan && !element.is_real()))
    return CUDA_ERROR_INVALID_VALUE;
  *encoded = {};
  std::memcpy(encoded, &map, sizeof map);
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  if (!symbol || !function || version > CUDART_VERSION) return report(cudaErrorInvalidValue);
  const bool known = std::string_view(symbol) == "cuTensorMapEncodeTiled";
  const bool found = known && version >= 12000;
  *function = found ? reinterpret_cast<void*>(cuTensorMapEncodeTiled) : nullptr;
  if (result)
    *result = found   ? cudaDriverEntryPointSuccess
              : known ? cudaDriverEntryPointVersionNotSufficent
                      : cudaDriverEntryPointSymbolNotFound;
  return report(cudaSuccess);
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPointByVersion(symbol, function, CUDART_VERSION, flags, result);
}

}  // extern "C"
