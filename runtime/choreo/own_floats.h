// The narrow floats where CUDA's are not at hand: storage types that compute in f32.
#pragma once

#include "float_bits.h"

namespace choreo::detail {

template <int ExponentBits>
struct co_half;

// A namespace of their own, so that argument-dependent lookup finds nothing but their operators.
namespace co_float8 {

// Its conversions are explicit and its member is `__x`, as in CUDA, so that a file that builds here
// builds there.
template <int ExponentBits>
struct Float8 {
  u8 __x;

  Float8() = default;
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  CHOREO_INLINE explicit Float8(T x)
      : __x(co_impl::encode_f8<ExponentBits>(co_impl::round_to_odd(x))) {}
  template <int OtherBits>
  CHOREO_INLINE explicit Float8(co_half<OtherBits> x) : Float8(float(x)) {}
  template <int OtherBits>
  CHOREO_INLINE explicit Float8(Float8<OtherBits> x) : Float8(float(x)) {}

  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  CHOREO_INLINE explicit operator T() const {
    return T(co_impl::decode_f8<ExponentBits>(__x));
  }
};

}  // namespace co_float8

template <int ExponentBits>
struct co_half {
  u16 bits;

  co_half() = default;
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  CHOREO_INLINE co_half(T x) : bits(encode(co_impl::round_to_odd(x))) {}
  template <int OtherBits>
  CHOREO_INLINE co_half(co_half<OtherBits> x) : bits(encode(float(x))) {}
  template <int OtherBits>
  CHOREO_INLINE explicit co_half(co_float8::Float8<OtherBits> x) : bits(encode(float(x))) {}

  CHOREO_INLINE operator float() const {
    return ExponentBits == 5 ? co_impl::decode_f16(bits) : co_impl::float_of(u32(bits) << 16);
  }

  template <class T>
  CHOREO_INLINE co_half& operator+=(T x) {
    return *this = float(*this) + x;
  }
  template <class T>
  CHOREO_INLINE co_half& operator-=(T x) {
    return *this = float(*this) - x;
  }
  template <class T>
  CHOREO_INLINE co_half& operator*=(T x) {
    return *this = float(*this) * x;
  }
  template <class T>
  CHOREO_INLINE co_half& operator/=(T x) {
    return *this = float(*this) / x;
  }
  CHOREO_INLINE co_half& operator++() { return *this += 1.0f; }
  CHOREO_INLINE co_half& operator--() { return *this -= 1.0f; }
  CHOREO_INLINE co_half operator++(int) {
    const co_half old = *this;
    ++*this;
    return old;
  }
  CHOREO_INLINE co_half operator--(int) {
    const co_half old = *this;
    --*this;
    return old;
  }

 private:
  static CHOREO_INLINE u16 encode(float x) {
    return ExponentBits == 5 ? co_impl::encode_f16(x) : co_impl::encode_bf16(x);
  }
};

}  // namespace choreo::detail
