// Copies that are not inlined: a walk over the outer dimensions, split among threads when large,
// and kernels for the two innermost. Strides count bytes in this file.
#pragma once

#include "parallel.h"
#include "transpose.h"

namespace choreo::detail::co_impl {

// From this size on, a copy is worth a fork.
constexpr s64 large_copy_bytes = 256 << 10;

template <size_t Bytes>
CHOREO_INLINE void copy_ends(char* dst, const char* src, size_t bytes) {
  std::memcpy(dst, src, Bytes);
  std::memcpy(dst + bytes - Bytes, src + bytes - Bytes, Bytes);
}

// A short row takes two moves that may overlap, which is quicker than calling memcpy.
template <size_t ElementBytes>
CHOREO_INLINE void copy_row(char* dst, const char* src, size_t bytes) {
  if (bytes > 64) std::memcpy(dst, src, bytes);
  else if (bytes >= 32) copy_ends<32>(dst, src, bytes);
  else if (bytes >= 16) copy_ends<16>(dst, src, bytes);
  else if (bytes >= 8 || ElementBytes == 8) copy_ends<8>(dst, src, bytes);
  else if (bytes >= 4 || ElementBytes == 4) copy_ends<4>(dst, src, bytes);
  else if (bytes >= 2 || ElementBytes == 2) copy_ends<2>(dst, src, bytes);
  else *dst = *src;
}

using PlaneKernel = void (*)(char* dst, const char* src, const co_dim& rows, const co_dim& columns);

inline void contiguous_plane(char* dst, const char* src, const co_dim& rows, const co_dim& columns) {
  const auto [count, dst_stride, src_stride] = rows;
  const size_t bytes = size_t(columns.size * columns.dst_stride);
  for (s64 i = 0; i < count; ++i) copy_row<1>(dst + i * dst_stride, src + i * src_stride, bytes);
}

template <size_t Bytes>
CHOREO_OUTLINE void strided_plane(char* dst, const char* src, const co_dim& rows,
                                  const co_dim& columns) {
  // A very short inner loop is mostly overhead: run down the rows instead, a cached strip at a time.
  const bool narrow = columns.size < 8 && rows.size > columns.size;
  const co_dim outer = narrow ? columns : rows, inner = narrow ? rows : columns;
  const s64 strip = narrow || outer.size < 8 ? 256 : inner.size;
  for (s64 first = 0; first < inner.size; first += strip) {
    const s64 last = lesser(first + strip, inner.size);
    for (s64 i = 0; i < outer.size; ++i) {
      char* to = dst + i * outer.dst_stride;
      const char* from = src + i * outer.src_stride;
      for (s64 j = first; j < last; ++j)
        std::memcpy(to + j * inner.dst_stride, from + j * inner.src_stride, Bytes);
    }
  }
}

// The source is contiguous along `rows`, and the destination along `columns`.
template <size_t Bytes, int Side = widest_block<Bytes>>
CHOREO_OUTLINE void transposed_plane(char* dst, const char* src, const co_dim& rows,
                                     const co_dim& columns) {
  const s64 height = rows.size, width = columns.size;
  if (height < Side || width < Side) {
    if constexpr (Side > 4)
      return transposed_plane<Bytes, Side / 2>(dst, src, rows, columns);
    else
      return strided_plane<Bytes>(dst, src, rows, columns);
  }
  const s64 dst_stride = rows.dst_stride, src_stride = columns.src_stride;
  constexpr s64 tile = Bytes == 1 ? 128 : 64, element = Bytes;
  for (s64 top = 0; top < height; top += tile)
    for (s64 left = 0; left < width; left += tile)
      for (s64 row = top; row < lesser(top + tile, height); row += Side)
        for (s64 column = left; column < lesser(left + tile, width); column += Side) {
          // A block that would cross the edge moves back, and copies some elements again.
          const s64 i = lesser(row, height - Side), j = lesser(column, width - Side);
          SquareBlock<Bytes, Side>::transpose(dst + i * dst_stride + j * element, dst_stride,
                                              src + j * src_stride + i * element, src_stride);
        }
}

// The source is one element.
template <size_t Bytes>
void filled_plane(char* dst, const char* src, const co_dim& rows, const co_dim& columns) {
  const s64 height = rows.size, width = columns.size, row_stride = rows.dst_stride;
  constexpr s64 chunk = 32, element = Bytes;
  if (columns.dst_stride != element || width * element < chunk)
    return strided_plane<Bytes>(dst, src, rows, columns);
  Word<Bytes> value;
  std::memcpy(&value, src, Bytes);
  const u64 word = value * (~u64(0) / Word<Bytes>(~u64(0)));
  const u64 pattern[] = {word, word, word, word};
  const bool one_byte = word == (word & 0xff) * (~u64(0) / 0xff);
  const s64 bytes = width * element;
  for (s64 i = 0; i < height; ++i) {
    char* row = dst + i * row_stride;
    if (one_byte && bytes > 256) {
      std::memset(row, int(word & 0xff), size_t(bytes));
      continue;
    }
    for (s64 at = 0; at < bytes - chunk; at += chunk) std::memcpy(row + at, pattern, chunk);
    std::memcpy(row + bytes - chunk, pattern, chunk);
  }
}

class CopyPlan {
 public:
  // Takes strides in elements. There is at least one dimension, and every size is positive.
  CHOREO_OUTLINE CopyPlan(void* to, const void* from, const co_dim* given, int given_rank, s64 element)
      : dst(static_cast<char*>(to)), src(static_cast<const char*>(from)), bytes(element) {
    if (given_rank == 1) dims[rank++] = {1, 0, 0};
    for (int d = 0; d < given_rank; ++d) {
      dims[rank++] = {given[d].size, given[d].dst_stride * element, given[d].src_stride * element};
      bytes *= given[d].size;
    }
  }

  // Makes the outer dimension with this source stride the kernel's rows.
  CHOREO_OUTLINE void choose_rows(s64 src_stride) {
    for (int d = 0; d < rank - 2; ++d)
      if (dims[d].src_stride == src_stride && dims[d].size > 1) std::swap(dims[d], dims[d + 1]);
  }

  CHOREO_OUTLINE void run(PlaneKernel plane_kernel) {
    kernel = plane_kernel;
    const s64 threads = bytes < large_copy_bytes ? 1 : free_threads();
    if (threads == 1) return walk(dst, src, 0);
    int split = 0;
    for (int d = 1; d < rank && parts(split) < 4 * threads; ++d)
      if (parts(d) > parts(split)) split = d;
    co_parallel(parts(split), double(bytes) / 4, [this, split](s64 begin, s64 end) {
      CopyPlan part = *this;
      co_dim& dim = part.dims[split];
      const s64 first = begin * grain(split);
      dim.size = lesser(end * grain(split), dim.size) - first;
      part.walk(dst + first * dim.dst_stride, src + first * dim.src_stride, 0);
    });
  }

 private:
  // Threads share a dimension in pieces that keep blocks and cache lines whole.
  s64 grain(int d) const { return d >= rank - 2 ? 64 : 1; }
  s64 parts(int d) const { return (dims[d].size + grain(d) - 1) / grain(d); }

  CHOREO_OUTLINE void walk(char* to, const char* from, int d) const {
    if (d == rank - 2) return kernel(to, from, dims[d], dims[d + 1]);
    for (s64 i = 0; i < dims[d].size; ++i)
      walk(to + i * dims[d].dst_stride, from + i * dims[d].src_stride, d + 1);
  }

  char* dst;
  const char* src;
  s64 bytes;
  int rank = 0;
  co_dim dims[2 * max_rank];  // A reshaped operand can have more dimensions than a buffer.
  PlaneKernel kernel = nullptr;
};

}  // namespace choreo::detail::co_impl
