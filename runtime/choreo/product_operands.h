// Packs an operand of `mma`. Its extents are constants, so this needs no tables of offsets.
#pragma once

#include "product_vectors.h"

namespace choreo::detail::co_impl {

// The most elements of T that fit in a register and divide each of the extents.
template <class T, int... Extents>
constexpr int dividing_lanes = [] {
  constexpr int all = (lanes_of<T> | ... | Extents);
  return all & -all;
}();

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
      *dst++ = converted<Factor>(src[row * row_stride + column * column_stride]);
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
