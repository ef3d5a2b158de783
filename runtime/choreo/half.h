// f16 and bf16: storage types that compute in f32. Conversions have no branches, so they vectorise.
#pragma once

#include "base.h"

namespace choreo {
namespace detail {
namespace co_impl {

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

// A float that rounds to 16 bits as `x` itself would: it is truncated, with its last bit set if
// anything was lost.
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

}  // namespace co_impl

template <int ExponentBits>
struct co_half {
  u16 bits;

  co_half() = default;
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  CHOREO_SCALAR co_half(T x) : bits(encode(co_impl::round_to_odd(x))) {}
  template <int OtherBits>
  CHOREO_SCALAR co_half(co_half<OtherBits> x) : bits(encode(float(x))) {}

  CHOREO_SCALAR operator float() const {
    return ExponentBits == 5 ? co_impl::decode_f16(bits) : co_impl::float_of(u32(bits) << 16);
  }

  template <class T>
  CHOREO_SCALAR co_half& operator+=(T x) {
    return *this = float(*this) + x;
  }
  template <class T>
  CHOREO_SCALAR co_half& operator-=(T x) {
    return *this = float(*this) - x;
  }
  template <class T>
  CHOREO_SCALAR co_half& operator*=(T x) {
    return *this = float(*this) * x;
  }
  template <class T>
  CHOREO_SCALAR co_half& operator/=(T x) {
    return *this = float(*this) / x;
  }
  CHOREO_SCALAR co_half& operator++() { return *this += 1.0f; }
  CHOREO_SCALAR co_half& operator--() { return *this -= 1.0f; }
  CHOREO_SCALAR co_half operator++(int) {
    const co_half old = *this;
    ++*this;
    return old;
  }
  CHOREO_SCALAR co_half operator--(int) {
    const co_half old = *this;
    --*this;
    return old;
  }

 private:
  static CHOREO_SCALAR u16 encode(float x) {
    return ExponentBits == 5 ? co_impl::encode_f16(x) : co_impl::encode_bf16(x);
  }
};

}  // namespace detail

using f16 = detail::co_half<5>;
using bf16 = detail::co_half<8>;
using half = f16;
using bfp16 = bf16;

CHOREO_SCALAR f16 f32_to_f16(f32 x) { return x; }
CHOREO_SCALAR f32 f16_to_f32(f16 x) { return x; }
CHOREO_SCALAR bf16 f32_to_bf16(f32 x) { return x; }
CHOREO_SCALAR f32 bf16_to_f32(bf16 x) { return x; }
template <class T>
CHOREO_SCALAR f32 to_f32(T x) {
  return static_cast<f32>(x);
}
template <class T>
CHOREO_SCALAR T from_f32(f32 x) {
  return static_cast<T>(x);
}

namespace detail::co_impl {

template <class T>
constexpr bool is_half = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;

// The type that values of T compute in.
template <class T>
using Computed = std::conditional_t<is_half<T>, float, T>;

}  // namespace detail::co_impl
}  // namespace choreo
