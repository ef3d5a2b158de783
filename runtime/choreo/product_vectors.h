// Vectors, and the conversions of a product's operands to the type that they are multiplied in.
#pragma once

#include "lanes.h"
#include "transpose.h"

namespace choreo::detail::co_impl {

template <class T, int Count>
struct VectorOf {
  typedef T type __attribute__((__vector_size__(sizeof(T) * Count)));
};
template <class T, int Count>
using Vec = typename VectorOf<T, Count>::type;

template <class T>
constexpr int lanes_of = int(vector_bytes / sizeof(T));
template <class T>
using Register = Vec<T, lanes_of<T>>;

// What products are computed in. Integers are unsigned, so that they wrap.
template <class Sum>
using FactorFor =
    std::conditional_t<std::is_integral_v<Sum>, Word<sizeof(Sum) == 8 ? 8 : 4>, Computed<Sum>>;

// Whether memory that holds a T may be read as a Factor.
template <class T, class Factor>
constexpr bool is_stored_as = std::is_same_v<T, Factor> ||
                              (std::is_integral_v<T> && std::is_integral_v<Factor> &&
                               sizeof(T) == sizeof(Factor));

template <class T, int Count = lanes_of<T>>
CHOREO_INLINE Vec<T, Count> load_vector(const void* src) {
  Vec<T, Count> loaded;
  std::memcpy(&loaded, src, sizeof loaded);
  return loaded;
}

template <class T, class Vector>
CHOREO_INLINE void store_vector(T* dst, Vector stored) {
  typedef T Unaligned __attribute__((__vector_size__(sizeof stored), __aligned__(sizeof(T))));
  *reinterpret_cast<Unaligned*>(dst) = stored;
}

template <class T, int Count = lanes_of<T>>
CHOREO_INLINE Vec<T, Count> splat(T value) {
  return value - Vec<T, Count>{};  // Adding 0 would change -0.
}

template <int Count>
CHOREO_INLINE Vec<float, Count> decode_f16s(Vec<u16, Count> encoded) {
  using Floats = Vec<float, Count>;
#ifdef __F16C__
  if constexpr (Count >= 8) {  // <immintrin.h> would double the time that choreo.h takes to compile
    Floats decoded;
    if constexpr (Count == 16)
      asm("vcvtph2ps %1, %0" : "=v"(decoded) : "v"(encoded));
    else
      asm("vcvtph2ps %1, %0" : "=x"(decoded) : "x"(encoded));
    return decoded;
  }
#endif
  using Bits = Vec<u32, Count>;
  const Bits bits = __builtin_convertvector(encoded, Bits);
  const auto magnitude = Vec<s32, Count>(bits & 0x7fff);
  const Bits normal =
      (Bits(magnitude) << 13) + f16_rebias + (Bits(magnitude > 0x7bff) & f16_rebias);
  const Bits subnormal = Bits(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Bits is_subnormal = Bits(magnitude < 0x400);
  return Floats((subnormal & is_subnormal) | (normal & ~is_subnormal) | ((bits & 0x8000) << 16));
}

// Integers of one or two bytes, extended to four. g++ keeps only conversions that at most double
// the width in vectors.
template <int Count, class T>
CHOREO_INLINE Vec<s32, Count> load_extended(const T* src) {
#ifdef CHOREO_X86_LANES
  if constexpr (Count == word_lanes) return Vec<s32, Count>(load_words(src));
#endif
  using Short = std::conditional_t<std::is_signed_v<T>, s16, u16>;
  const auto shorts = __builtin_convertvector(load_vector<T, Count>(src), Vec<Short, Count>);
  return __builtin_convertvector(shorts, Vec<s32, Count>);
}

template <class Factor, int Count = lanes_of<Factor>, class T>
CHOREO_INLINE Vec<Factor, Count> load_factors(const T* src) {
  using Factors = Vec<Factor, Count>;
  if constexpr (std::is_same_v<T, f16>) {
    return __builtin_convertvector(decode_f16s<Count>(load_vector<u16, Count>(src)), Factors);
  } else if constexpr (std::is_same_v<T, bf16>) {
    const auto bits = Vec<u32, Count>(load_extended<Count>(&src->bits)) << 16;
    return __builtin_convertvector(Vec<float, Count>(bits), Factors);
  } else if constexpr (is_f8<T>) {
    using Bits = Vec<u16, Count>;
    const Bits bits = __builtin_convertvector(load_vector<u8, Count>(src), Bits);
    if constexpr (std::is_same_v<T, f8_e5m2>) {
      return __builtin_convertvector(decode_f16s<Count>(bits << 8), Factors);
    } else {
      const Bits magnitude = bits & 0x7f, is_nan = Bits(magnitude == 0x7f);
      const Bits halves = (magnitude << 7) | ((bits & 0x80) << 8) | is_nan;
      return __builtin_convertvector(decode_f16s<Count>(halves) * 256.0f, Factors);
    }
  } else if constexpr (sizeof(T) < 4) {
    return __builtin_convertvector(load_extended<Count>(src), Factors);
  } else {
    return __builtin_convertvector(load_vector<T, Count>(src), Factors);
  }
}

// What assigning each lane to a Sum would leave in it.
template <class Sum, class Factors>
CHOREO_INLINE Factors rounded_to(Factors sums) {
  if constexpr (std::is_same_v<Sum, bf16>) {
    using Bits = Register<u32>;
    const Bits bits = Bits(sums), nearest = bits + 0x7fff + (bits >> 16 & 1);
    return Factors((sums == sums ? nearest : bits) & 0xffff0000);
  } else if constexpr (is_narrow<Sum>) {
#if defined(__F16C__) && defined(__AVX2__)
    Vec<u16, lanes_of<float>> encoded;
    asm("vcvtps2ph $0, %1, %0" : "=x"(encoded) : "v"(sums));
    return decode_f16s<lanes_of<float>>(encoded);
#else
    for (int lane = 0; lane < lanes_of<float>; ++lane) sums[lane] = Sum(sums[lane]);
#endif
  }
  return sums;
}

}  // namespace choreo::detail::co_impl
