// CUDA's names for the narrow floats, and its functions on them.
#pragma once

#include "../hide_macros.h"

#include <cmath>

#include "../narrow_operators.h"

using __half = choreo::f16;
using __nv_half = choreo::f16;
using nv_half = choreo::f16;
using __nv_bfloat16 = choreo::bf16;
using nv_bfloat16 = choreo::bf16;
using __nv_fp8_e4m3 = choreo::f8_e4m3;
using __nv_fp8_e5m2 = choreo::f8_e5m2;
using __nv_fp8_storage_t = unsigned char;

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace choreo::detail::co_cuda {

template <class Half>
Half with_bits(int bits) {
  return co_impl::reinterpret<Half>(u16(bits));
}

template <class Half>
struct Raw {
  unsigned short x;

  Raw() = default;
  constexpr Raw(unsigned short bits) : x(bits) {}
  Raw(Half value) : x(value.bits) {}
  operator Half() const { return with_bits<Half>(x); }
};

// Rounds up if `direction` is positive, and down if it is negative.
template <class Half>
Half directed(float x, float direction) {
  const Half nearest = x;
  if (!(direction > 0 ? nearest < x : nearest > x)) return nearest;
  return with_bits<Half>(nearest.bits + (std::fabs(nearest) < std::fabs(x) ? 1 : -1));
}

inline int saturated(float whole) {
  if (std::fabs(whole) < 0x1p31f) return int(whole);
  return whole > 0 ? INT32_MAX : whole < 0 ? INT32_MIN : 0;
}

// A pair of 16-bit floats, or one and a number, has the type of that float.
template <class A, class B = A, class Half = std::conditional_t<std::is_arithmetic_v<A>, B, A>>
using HalfOf = std::enable_if_t<std::is_same_v<Half, f16> || std::is_same_v<Half, bf16>, Half>;

}  // namespace choreo::detail::co_cuda

using __half_raw = choreo::detail::co_cuda::Raw<__half>;
using __nv_bfloat16_raw = choreo::detail::co_cuda::Raw<__nv_bfloat16>;

#define CHOREO_CONVERSIONS(Half, to_float, from_float, nearest, towards_zero, down, up,        \
                           from_double)                                                        \
  inline float to_float(Half x) { return x; }                                                  \
  inline Half from_float(float x) { return x; }                                                \
  inline Half nearest(float x) { return x; }                                                   \
  inline Half towards_zero(float x) { return choreo::detail::co_cuda::directed<Half>(x, -x); } \
  inline Half down(float x) { return choreo::detail::co_cuda::directed<Half>(x, -1); }         \
  inline Half up(float x) { return choreo::detail::co_cuda::directed<Half>(x, 1); }            \
  inline Half from_double(double x) { return x; }
CHOREO_CONVERSIONS(__half, __half2float, __float2half, __float2half_rn, __float2half_rz,
                   __float2half_rd, __float2half_ru, __double2half)
CHOREO_CONVERSIONS(__nv_bfloat16, __bfloat162float, __float2bfloat16, __float2bfloat16_rn,
                   __float2bfloat16_rz, __float2bfloat16_rd, __float2bfloat16_ru, __double2bfloat16)
#undef CHOREO_CONVERSIONS

#define CHOREO_INTEGERS(Half, from_int, from_unsigned, nearest, towards_zero)                    \
  inline Half from_int(int x) { return x; }                                                      \
  inline Half from_unsigned(unsigned x) { return x; }                                            \
  inline int nearest(Half x) { return choreo::detail::co_cuda::saturated(std::rint(float(x))); } \
  inline int towards_zero(Half x) { return choreo::detail::co_cuda::saturated(x); }
CHOREO_INTEGERS(__half, __int2half_rn, __uint2half_rn, __half2int_rn, __half2int_rz)
CHOREO_INTEGERS(__nv_bfloat16, __int2bfloat16_rn, __uint2bfloat16_rn, __bfloat162int_rn,
                __bfloat162int_rz)
#undef CHOREO_INTEGERS

#define CHOREO_BITS(Half, Bits, to_bits, from_bits)                 \
  inline Bits to_bits(Half x) { return static_cast<Bits>(x.bits); } \
  inline Half from_bits(Bits x) { return choreo::detail::co_cuda::with_bits<Half>(x); }
CHOREO_BITS(__half, unsigned short, __half_as_ushort, __ushort_as_half)
CHOREO_BITS(__half, short, __half_as_short, __short_as_half)
CHOREO_BITS(__nv_bfloat16, unsigned short, __bfloat16_as_ushort, __ushort_as_bfloat16)
CHOREO_BITS(__nv_bfloat16, short, __bfloat16_as_short, __short_as_bfloat16)
#undef CHOREO_BITS

#define CHOREO_OF_ONE(Result, name, value)                            \
  template <class A, class Half = choreo::detail::co_cuda::HalfOf<A>> \
  Result name(A given) {                                              \
    const float a = given;                                            \
    return value;                                                     \
  }
CHOREO_OF_ONE(Half, __hneg, -a)
CHOREO_OF_ONE(Half, __habs, std::fabs(a))
CHOREO_OF_ONE(bool, __hisnan, std::isnan(a))
CHOREO_OF_ONE(int, __hisinf, std::isinf(a) ? (a < 0 ? -1 : 1) : 0)
#undef CHOREO_OF_ONE

#define CHOREO_OF_TWO(Result, name, value)                                        \
  template <class A, class B, class Half = choreo::detail::co_cuda::HalfOf<A, B>> \
  Result name(A first, B second) {                                                \
    const float a = Half(first), b = Half(second);                                \
    return value;                                                                 \
  }
CHOREO_OF_TWO(Half, __hadd, a + b)
CHOREO_OF_TWO(Half, __hsub, a - b)
CHOREO_OF_TWO(Half, __hmul, (a * b))
CHOREO_OF_TWO(Half, __hdiv, a / b)
CHOREO_OF_TWO(Half, __hmin, std::fmin(a, b))
CHOREO_OF_TWO(Half, __hmax, std::fmax(a, b))
CHOREO_OF_TWO(bool, __heq, a == b)
CHOREO_OF_TWO(bool, __hne, std::islessgreater(a, b))
CHOREO_OF_TWO(bool, __hlt, a < b)
CHOREO_OF_TWO(bool, __hle, a <= b)
CHOREO_OF_TWO(bool, __hgt, a > b)
CHOREO_OF_TWO(bool, __hge, a >= b)
#undef CHOREO_OF_TWO

template <class A, class B, class C, class Half = choreo::detail::co_cuda::HalfOf<A, B>>
Half __hfma(A a, B b, C c) {
  return double(Half(a)) * double(Half(b)) + double(Half(c));
}

// Without saturation, what rounds beyond the largest value becomes NaN in e4m3, infinity in e5m2.
inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double x, int saturation, int format) {
  const bool is_e4m3 = format == __NV_E4M3;
  const __nv_fp8_storage_t bits = is_e4m3 ? __nv_fp8_e4m3(x).__x : __nv_fp8_e5m2(x).__x;
  const bool overflows = is_e4m3 ? std::fabs(x) > 464 : std::fabs(x) >= 61440;
  return __nv_fp8_storage_t(bits + (overflows && saturation == __NV_NOSAT));
}
inline __nv_fp8_storage_t __nv_cvt_float_to_fp8(float x, int saturation, int format) {
  return __nv_cvt_double_to_fp8(x, saturation, format);
}
inline __nv_fp8_storage_t __nv_cvt_halfraw_to_fp8(__half_raw x, int saturation, int format) {
  return __nv_cvt_double_to_fp8(__half(x), saturation, format);
}
inline __nv_fp8_storage_t __nv_cvt_bfloat16raw_to_fp8(__nv_bfloat16_raw x, int saturation,
                                                      int format) {
  return __nv_cvt_double_to_fp8(__nv_bfloat16(x), saturation, format);
}
inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, int format) {
  using choreo::detail::co_impl::decode_f8;
  return __half(format == __NV_E4M3 ? decode_f8<4>(bits) : decode_f8<5>(bits));
}

CHOREO_HIDDEN(CHOREO_POP)

#include "marks.h"

#ifndef half
using half = __half;
#endif
