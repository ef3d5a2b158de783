// Converts an operand of a matrix product to a dense array of the type that it is multiplied in.
#pragma once

#include "narrow_floats.h"
#include "transpose.h"

namespace choreo::detail::co_impl {

template <class T, int Count>
struct VectorOf {
  typedef T type __attribute__((__vector_size__(sizeof(T) * Count)));
};
template <class T, int Count>
using Vec = typename VectorOf<T, Count>::type;

// The most elements of T that fit in a register and divide each of the extents.
template <class T, int... Extents>
constexpr int dividing_lanes = [] {
  constexpr int all = (int(vector_bytes / sizeof(T)) | ... | Extents);
  return all & -all;
}();

template <class T, int Count>
CHOREO_INLINE Vec<T, Count> load_vector(const void* src) {
  Vec<T, Count> loaded;
  std::memcpy(&loaded, src, sizeof loaded);
  return loaded;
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

template <class Factor, int Count, class T>
CHOREO_INLINE Vec<Factor, Count> load_factors(const T* src) {
  using Factors = Vec<Factor, Count>;
  if constexpr (std::is_same_v<T, Factor>) {
    return load_vector<T, Count>(src);
  } else if constexpr (std::is_same_v<T, f16>) {
    return decode_f16s<Count>(load_vector<u16, Count>(src));
  } else if constexpr (std::is_same_v<T, bf16>) {
    return Factors(__builtin_convertvector(load_vector<u16, Count>(src), Vec<u32, Count>) << 16);
  } else if constexpr (std::is_integral_v<T>) {
    // g++ keeps only conversions that at most double the width in vectors.
    const auto shorts = __builtin_convertvector(load_vector<T, Count>(src), Vec<s16, Count>);
    return __builtin_convertvector(__builtin_convertvector(shorts, Vec<s32, Count>), Factors);
  } else {
    using Bits = Vec<u16, Count>;
    const Bits bits = __builtin_convertvector(load_vector<u8, Count>(src), Bits);
    if constexpr (std::is_same_v<T, f8_e5m2>) {
      return decode_f16s<Count>(bits << 8);
    } else {
      const Bits magnitude = bits & 0x7f, is_nan = Bits(magnitude == 0x7f);
      return decode_f16s<Count>((magnitude << 7) | ((bits & 0x80) << 8) | is_nan) * 256.0f;
    }
  }
}

template <int Count, int Rows, int Columns, class Factor, class T>
CHOREO_INLINE void convert_rows(Factor* dst, const T* src, s64 row_stride) {
  CHOREO_UNROLL(16)
  for (int row = 0; row < Rows; ++row)
    for (int column = 0; column < Columns; column += Count) {
      const auto factors = load_factors<Factor, Count>(src + row * row_stride + column);
      std::memcpy(dst + row * Columns + column, &factors, sizeof factors);
    }
}

template <int Rows, int Columns, class Factor, class T>
CHOREO_OUTLINE void pack_straight(Factor* dst, const T* src, s64 row_stride) {
  for (int row = 0; row < Rows; ++row)
    convert_rows<dividing_lanes<Factor, Columns>, 1, Columns>(dst + row * Columns,
                                                              src + row * row_stride, 0);
}

template <int Side, class Factor, class T>
CHOREO_OUTLINE void pack_square(Factor* dst, s64 dst_stride, const T* src, s64 src_stride) {
  alignas(vector_bytes) Factor square[Side * Side];
  convert_rows<Side, Side, Side>(square, src, src_stride);
  SquareBlock<sizeof(Factor), Side>::transpose(
      reinterpret_cast<char*>(dst), dst_stride * s64(sizeof(Factor)),
      reinterpret_cast<const char*>(square), Side * sizeof(Factor));
}

template <class Factor, class T>
CHOREO_OUTLINE void pack_strided(Factor* dst, const T* src, int rows, int columns, s64 row_stride,
                                 s64 column_stride) {
  for (int row = 0; row < rows; ++row)
    for (int column = 0; column < columns; ++column)
      *dst++ = Factor(src[row * row_stride + column * column_stride]);
}

// Fills the row-major `dst`. Inlined, so that constant strides leave only one of the three ways.
template <int Rows, int Columns, class Factor, class T>
CHOREO_INLINE void pack_operand(Factor* dst, const T* src, s64 row_stride, s64 column_stride) {
  if (column_stride == 1) return pack_straight<Rows, Columns>(dst, src, row_stride);
  if (row_stride != 1) return pack_strided(dst, src, Rows, Columns, row_stride, column_stride);
  constexpr int side = dividing_lanes<Factor, Rows, Columns>;
  for (int column = 0; column < Columns; column += side)
    for (int row = 0; row < Rows; row += side)
      pack_square<side>(dst + row * Columns + column, Columns, src + column * column_stride + row,
                        column_stride);
}

}  // namespace choreo::detail::co_impl
