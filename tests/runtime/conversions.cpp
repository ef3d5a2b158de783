// Prints a digest of what CUDA's functions on narrow floats give, so that the stand-in's can be
// compared with the real ones.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "expect.h"

template <class T>
u64 code_of(T x) {
  if constexpr (std::is_integral_v<T>)
    return u64(x);
  else
    return std::isnan(float(x)) ? 1 : co_impl::bits_of(float(x));
}

// Every sign, exponent and leading fraction, with the tails that decide a rounding.
template <class Function>
void digest(const char* name, Function function) {
  u64 sum = 0;
  for (u32 top = 0; top <= 0xffff; ++top)
    for (const u32 tail : {0u, 1u, 0x1000u, 0x3000u, 0x8000u, 0xffffu})
      sum = sum * 1000003 + code_of(function(co_impl::float_of(top << 16 | tail)));
  std::printf("%s %llx\n", name, static_cast<unsigned long long>(sum));
}
#define DIGEST(...) digest(#__VA_ARGS__, [](float x) { return __VA_ARGS__; })

static __forceinline__ __host__ half through_fp8(float x, __nv_saturation_t saturation,
                                                 __nv_fp8_interpretation_t format) {
  return __nv_cvt_fp8_to_halfraw(__nv_cvt_float_to_fp8(x, saturation, format), format);
}

int main() {
  DIGEST(__half2float(__float2half(x)));
  DIGEST(__float2half_rz(x));
  DIGEST(__float2half_rd(x));
  DIGEST(__float2half_ru(x));
  DIGEST(__double2half(x * (1 + 0x1p-40)));
  DIGEST(__bfloat162float(__float2bfloat16_rn(x)));
  DIGEST(__float2bfloat16_rz(x));
  DIGEST(__float2bfloat16_rd(x));
  DIGEST(__float2bfloat16_ru(x));
  DIGEST(__half2int_rz(half(x)));
  DIGEST(__bfloat162int_rz(nv_bfloat16(x)));
  DIGEST(__int2bfloat16_rn(int(co_impl::bits_of(x))));
  DIGEST(__ushort_as_half(u16(co_impl::bits_of(x) >> 16)));
  DIGEST(x != x ? 0 : __half_as_ushort(half(x)) + __half_raw(half(x)).x + __nv_fp8_e4m3(x).__x);
  DIGEST(__hadd(half(x), half(0.3f)));
  DIGEST(__hmul(nv_bfloat16(x), nv_bfloat16(0.3f)));
  DIGEST(__hmax(__habs(half(x)), __hneg(half(-2))));
  DIGEST(__hisinf(half(x)) + 2 * __hisnan(half(x)) + 4 * __hne(half(x), half(1)));
  DIGEST(__half2float(half(x) * half(0.3f)));
  DIGEST(__nv_fp8_e4m3(x * (1 + 0x1p-40)));
  DIGEST(__nv_fp8_e5m2(half(x)));
  DIGEST(through_fp8(x, __NV_SATFINITE, __NV_E4M3));
  DIGEST(through_fp8(x, __NV_SATFINITE, __NV_E5M2));
  DIGEST(through_fp8(x, __NV_NOSAT, __NV_E4M3));
  DIGEST(through_fp8(x, __NV_NOSAT, __NV_E5M2));
  DIGEST(x != x ? 0 : __nv_cvt_halfraw_to_fp8(half(x), __NV_SATFINITE, __NV_E4M3));
}
