// Kernels for the two innermost dimensions of a copy that is not inlined. Strides count bytes.
#pragma once

#include "transpose.h"

namespace choreo::detail::co_impl {

template <size_t Bytes>
CHOREO_INLINE void copy_ends(char* dst, const char* src, size_t bytes) {
  std::memcpy(dst, src, Bytes);
  std::memcpy(dst + bytes - Bytes, src + bytes - Bytes, Bytes);
}

// A short row takes two moves that may overlap, which is quicker than calling memcpy.
template <size_t ElementBytes>
CHOREO_INLINE void copy_row(char* dst, const char* src, size_t bytes) {
  if (bytes > 128) {
    asm("" : "+r"(bytes));  // If g++ knows a bound, it uses `rep movs`, which is slow to start.
    std::memcpy(dst, src, bytes);
  } else if (bytes > 64)
    copy_ends<64>(dst, src, bytes);
  else if (bytes >= 32)
    copy_ends<32>(dst, src, bytes);
  else if (bytes >= 16)
    copy_ends<16>(dst, src, bytes);
  else if (bytes >= 8 || ElementBytes == 8)
    copy_ends<8>(dst, src, bytes);
  else if (bytes >= 4 || ElementBytes == 4)
    copy_ends<4>(dst, src, bytes);
  else if (bytes >= 2 || ElementBytes == 2)
    copy_ends<2>(dst, src, bytes);
  else
    *dst = *src;
}

struct Plane {
  char* dst;
  const char* src;
  co_dim rows, columns;
  bool streaming;  // whether the destination should bypass the cache
};

// Whether streaming rows of this size would write mostly whole lines.
CHOREO_INLINE bool suits_streaming(const void* dst, s64 row_stride, s64 row_bytes) {
  return row_bytes >= 8 * line_bytes ||
         (bytes_to_line(dst) | row_stride | row_bytes) % line_bytes == 0;
}

inline void contiguous_plane(const Plane& plane) {
  const auto [dst, src, rows, columns, streaming] = plane;
  const s64 bytes = columns.size * columns.dst_stride;
  const bool streamed = streaming && suits_streaming(dst, rows.dst_stride, bytes);
  for (s64 i = 0; i < rows.size; ++i) {
    if (streamed)
      stream_row(dst + i * rows.dst_stride, src + i * rows.src_stride, bytes);
    else
      copy_row<1>(dst + i * rows.dst_stride, src + i * rows.src_stride, size_t(bytes));
  }
}

template <size_t Bytes>
CHOREO_OUTLINE void strided_plane(const Plane& plane) {
  const auto [dst, src, rows, columns, streaming] = plane;
  // A very short inner loop is mostly overhead: run down the rows instead, a cached strip at a
  // time.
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

// In the transposes below, the source is contiguous along the rows' dimension, and the destination
// along the columns'. A block that would cross an edge moves back, and copies some elements again.

// Images have too few channels for a square block, but compilers vectorise these loops.
template <size_t Bytes, int Channels>
CHOREO_INLINE bool transposed_channels(const Plane& plane) {
  typedef Word<Bytes> __attribute__((__may_alias__)) Element;
  Element* dst = reinterpret_cast<Element*>(plane.dst);
  const Element* src = reinterpret_cast<const Element*>(plane.src);
  constexpr s64 element = Bytes;
  const s64 height = plane.rows.size, dst_stride = plane.rows.dst_stride / element;
  const s64 width = plane.columns.size, src_stride = plane.columns.src_stride / element;
  if (width == Channels && dst_stride == Channels) {
    CHOREO_INDEPENDENT
    for (s64 i = 0; i < height; ++i)
      for (s64 j = 0; j < Channels; ++j) dst[i * Channels + j] = src[j * src_stride + i];
    return true;
  }
  if (height == Channels && src_stride == Channels) {
    CHOREO_INDEPENDENT
    for (s64 j = 0; j < width; ++j)
      for (s64 i = 0; i < Channels; ++i) dst[i * dst_stride + j] = src[j * Channels + i];
    return true;
  }
  return false;
}

template <size_t Bytes, int Side>
CHOREO_OUTLINE void transposed_block(char* dst, s64 dst_stride, const char* src, s64 src_stride) {
  SquareBlock<Bytes, Side>::transpose(dst, dst_stride, src, src_stride);
}

// Reads a few source rows from end to end, which hardware prefetches, and scatters whole lines.
// Each destination row takes its lines from its own place in a buffer that is one line wider.
template <size_t Bytes, int Side>
void streamed_transpose(const Plane& plane) {
  const auto [dst, src, rows, columns, streaming] = plane;
  constexpr s64 element = Bytes, strip = Bytes == 1 ? line_bytes : 2 * line_bytes;
  alignas(line_bytes) char buffer[Side][strip + 2 * line_bytes];
  const bool aligned = (bytes_to_line(dst) | rows.dst_stride) % line_bytes == 0;
  const s64 row_bytes = columns.size * element;
  // Hardware prefetch gives up on a tile's short rows. The next tile most likely continues them.
  const s64 ahead = lesser(rows.size * element, 8 * line_bytes);
  for (s64 left = 0; left < row_bytes; left += strip) {
    const s64 remaining = row_bytes - left;
    const s64 read = lesser(strip + (aligned ? 0 : line_bytes), remaining);
    for (s64 top = 0; top < rows.size; top += Side) {
      const s64 first = lesser(top, rows.size - Side);
      for (s64 at = 0; at < read; at += Side * element) {
        // This may be negative, by less than the buffer's margin of one line.
        const s64 column = lesser(at, read - Side * element);
        const char* from = src + (left + column) / element * columns.src_stride + first * element;
        for (s64 j = 0; j < Side; ++j)
          __builtin_prefetch(from + j * columns.src_stride + ahead, 0, 2);
        transposed_block<Bytes, Side>(buffer[0] + line_bytes + column, sizeof buffer[0], from,
                                      columns.src_stride);
      }
      for (s64 i = top - first; i < Side; ++i) {
        char* to = dst + (first + i) * rows.dst_stride + left;
        const char* from = buffer[i] + line_bytes;
        const s64 shift = bytes_to_line(to), begin = left ? shift : 0;
        const s64 end = lesser(shift + strip, remaining);
        if (begin == shift && end == shift + strip) {
          for (s64 at = 0; at < strip; at += line_bytes)
            stream_line(to + shift + at, from + shift + at);
        } else if (begin < end) {
          stream_row(to + begin, from + begin, end - begin);
        }
      }
    }
  }
}

template <size_t Bytes, int Side = widest_block<Bytes>>
CHOREO_OUTLINE void transposed_plane(const Plane& plane) {
  const auto [dst, src, rows, columns, streaming] = plane;
  const s64 height = rows.size, width = columns.size;
  constexpr s64 tile = Bytes == 1 ? 128 : 64, element = Bytes;
  if (height < Side || width < Side) {
    if constexpr (Side > 4)
      transposed_plane<Bytes, Side / 2>(plane);
    else if (!transposed_channels<Bytes, 3>(plane))
      strided_plane<Bytes>(plane);
    return;
  }
  if constexpr (Side == widest_block<Bytes>) {
    if (streaming && suits_streaming(dst, rows.dst_stride, width * element))
      return streamed_transpose<Bytes, Side>(plane);
  }
  for (s64 top = 0; top < height; top += tile)
    for (s64 left = 0; left < width; left += tile)
      for (s64 row = top; row < lesser(top + tile, height); row += Side)
        for (s64 column = left; column < lesser(left + tile, width); column += Side) {
          const s64 i = lesser(row, height - Side), j = lesser(column, width - Side);
          transposed_block<Bytes, Side>(dst + i * rows.dst_stride + j * element, rows.dst_stride,
                                        src + j * columns.src_stride + i * element,
                                        columns.src_stride);
        }
}

// The source is one element.
template <size_t Bytes>
void filled_plane(const Plane& plane) {
  const auto [dst, src, rows, columns, streaming] = plane;
  constexpr s64 element = Bytes;
  const s64 bytes = columns.size * element;
  if (columns.dst_stride != element || bytes < line_bytes) return strided_plane<Bytes>(plane);
  Word<Bytes> value, values[line_bytes / element];
  std::memcpy(&value, src, Bytes);
  for (auto& each : values) each = value;
  const char* line = reinterpret_cast<const char*>(values);
  for (s64 i = 0; i < rows.size; ++i) {
    char* row = dst + i * rows.dst_stride;
    // The two ends overlap the whole lines between them.
    s64 at = bytes_to_line(row);
    if (at) std::memcpy(row, line, line_bytes);
    for (; at + line_bytes <= bytes; at += line_bytes) {
      if (streaming && bytes >= 8 * line_bytes)
        stream_line(row + at, line);
      else
        std::memcpy(row + at, line, line_bytes);
    }
    if (at < bytes) std::memcpy(row + bytes - line_bytes, line, line_bytes);
  }
}

}  // namespace choreo::detail::co_impl
