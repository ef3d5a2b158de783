// The encodings of the narrow floats. They have no branches, so they vectorise.
#pragma once

#include "base.h"

namespace choreo::detail::co_impl {

// `?:` would let g++ move float operations under a branch, which it then will not vectorise.
CHOREO_SCALAR u32 blend(bool first, u32 a, u32 b) {
  const u32 mask = 0u - u32(first);
  return (a & mask) | (b & ~mask);
}

// Drops the low bits, rounding to nearest even.
CHOREO_SCALAR u32 shift_rounding(u32 bits, int dropped) {
  return (bits + ((1u << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
}

constexpr u32 f32_sign = 0x80000000u, f32_infinity = 0x7f800000u;
constexpr u32 f16_rebias = (127 - 15) << 23;

CHOREO_SCALAR u16 encode_f16(float x) {
  const u32 magnitude = bits_of(x) & ~f32_sign;
  const u32 normal = lesser(shift_rounding(magnitude - f16_rebias, 13), 0x7c00u);
  // Floats just above 0.5 are 2^-24 apart, as f16 subnormals are, so the addition does the
  // rounding.
  const u32 subnormal = bits_of(float_of(magnitude) + 0.5f) - bits_of(0.5f);
  const u32 number = blend(s32(magnitude) < s32(bits_of(0x1p-14f)), subnormal, normal);
  const u32 quiet = blend(s32(magnitude) > s32(f32_infinity), 0x200, 0);
  return u16(number | quiet | ((bits_of(x) >> 16) & 0x8000));
}

CHOREO_SCALAR float decode_f16(u32 bits) {
  const u32 magnitude = bits & 0x7fff;
  const u32 normal =
      (magnitude << 13) + blend(s32(magnitude) >= 0x7c00, 2 * f16_rebias, f16_rebias);
  const u32 subnormal = bits_of(float(s32(magnitude)) * 0x1p-24f);
  return float_of(blend(s32(magnitude) < 0x400, subnormal, normal) | ((bits & 0x8000) << 16));
}

CHOREO_SCALAR u16 encode_bf16(float x) {
  const u32 bits = bits_of(x);
  const bool is_nan = s32(bits & ~f32_sign) > s32(f32_infinity);
  return u16(blend(is_nan, (bits >> 16) | 0x40, shift_rounding(bits, 16)));
}

// e4m3 and e5m2. Both saturate, and both take 0x7f for NaN.
template <int ExponentBits>
CHOREO_SCALAR u8 encode_f8(float x) {
  constexpr int fraction_bits = 7 - ExponentBits, bias = (1 << (ExponentBits - 1)) - 1;
  constexpr u32 largest = ExponentBits == 4 ? 0x7e : 0x7b, rebias = (127 - bias) << 23;
  // Floats just above this one are as far apart as the subnormals.
  constexpr u32 rounder = (127 + 23 + 1 - bias - fraction_bits) << 23;
  const u32 magnitude = bits_of(x) & ~f32_sign;
  const u32 normal = lesser(shift_rounding(magnitude - rebias, 23 - fraction_bits), largest);
  const u32 subnormal = bits_of(float_of(magnitude) + float_of(rounder)) - rounder;
  const u32 number = blend(s32(magnitude) < s32(rebias + (1 << 23)), subnormal, normal);
  return u8(blend(s32(magnitude) > s32(f32_infinity), 0x7f, number | ((bits_of(x) >> 24) & 0x80)));
}

template <int ExponentBits>
CHOREO_SCALAR float decode_f8(u32 bits) {
  if constexpr (ExponentBits == 5) {
    return decode_f16(bits << 8);
  } else {
    const u32 magnitude = bits & 0x7f;
    const u32 as_f16 = blend(magnitude == 0x7f, 0x7e00, magnitude << 7) | ((bits & 0x80) << 8);
    return decode_f16(as_f16) * 256;  // The biases differ by 8.
  }
}

// A float that rounds to 16 bits or fewer as `x` itself would: it is truncated, with its last bit
// set if anything was lost.
template <class T>
CHOREO_SCALAR float round_to_odd(T x) {
  if constexpr (std::is_same_v<T, float> || sizeof(T) <= 2) {
    return float(x);
  } else if constexpr (std::is_floating_point_v<T>) {
    const float nearest = float(x);
    const bool above = T(nearest) > x, below = T(nearest) < x;
    const bool overshot = (above & (x > 0)) | (below & (x < 0));
    return float_of((bits_of(nearest) - u32(overshot)) | u32(above | below));
  } else if constexpr (sizeof(T) == 4) {
    return round_to_odd(double(x));
  } else {
    const bool fits_double = double(x) > -0x1p53 && double(x) < 0x1p53;
    const T sticky = (x & ~T(0x7ff)) | T((x & 0x7ff) ? 0x800 : 0);
    return round_to_odd(double(fits_double ? x : sticky));
  }
}

}  // namespace choreo::detail::co_impl
