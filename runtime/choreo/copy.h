// Strided copies. The choice of method is inlined, so constant arguments leave only one.
#pragma once

#include "copy_plan.h"
#include "overlap.h"
#include "scratch.h"

namespace choreo::detail {
namespace co_impl {

// Calls leaf(dst, src, row) with the last dimension, for every index of the others.
template <class T, class Leaf, class... Dims>
CHOREO_INLINE void for_each_row(T* dst, const T* src, Leaf leaf, co_dim outer, Dims... inner) {
  if constexpr (sizeof...(inner) == 0) {
    leaf(dst, src, outer);
  } else {
    for (s64 i = 0; i < outer.size; ++i)
      co_impl::for_each_row(dst + i * outer.dst_stride, src + i * outer.src_stride, leaf, inner...);
  }
}

struct CopyRow {
  template <class T>
  CHOREO_INLINE void operator()(T* dst, const T* src, co_dim row) const {
    const size_t bytes = size_t(row.size) * sizeof(T);
    char* to = reinterpret_cast<char*>(dst);
    const char* from = reinterpret_cast<const char*>(src);
    if (__builtin_constant_p(bytes))
      copy_constant_row(to, from, bytes);
    else
      copy_row<sizeof(T)>(to, from, bytes);
  }

  // g++ expands a memcpy of a middling constant size to `rep movs`, which is slow to start.
  static CHOREO_INLINE void copy_constant_row(char* dst, const char* src, size_t bytes) {
    if (bytes > 16 * vector_bytes) {
      asm("" : "+r"(bytes));
      std::memcpy(dst, src, bytes);
      return;
    }
    const size_t whole = bytes / vector_bytes * vector_bytes;
    CHOREO_UNROLL(16)
    for (size_t at = 0; at < whole; at += vector_bytes)
      std::memcpy(dst + at, src + at, vector_bytes);
    std::memcpy(dst + whole, src + whole, bytes - whole);
  }
};

struct StreamRow {
  template <class T>
  CHOREO_INLINE void operator()(T* dst, const T* src, co_dim row) const {
    const s64 bytes = row.size * s64(sizeof(T));
    char* to = reinterpret_cast<char*>(dst);
    const char* from = reinterpret_cast<const char*>(src);
    if (bytes > 16 * line_bytes || (bytes_to_line(to) | bytes) % line_bytes != 0)
      return stream_row(to, from, bytes);
    for (s64 at = 0; at < bytes; at += line_bytes) stream_line(to + at, from + at);
  }
};

struct CopyElements {
  template <class T>
  CHOREO_INLINE void operator()(T* __restrict dst, const T* __restrict src, co_dim row) const {
    s64 i = 0;
#ifdef CHOREO_SHUFFLE
    if (__builtin_constant_p(row.src_stride) && row.src_stride == 2 && row.dst_stride == 1) {
      constexpr int lanes = vector_bytes / sizeof(T);
      for (; i + lanes <= row.size; i += lanes)
        copy_every_other(dst + i, src + 2 * i, std::make_index_sequence<lanes>());
    }
#endif
    for (; i < row.size; ++i) dst[i * row.dst_stride] = src[i * row.src_stride];
  }

#ifdef CHOREO_SHUFFLE
  // The second vector starts one element early, so that it ends with the last one wanted.
  template <class T, size_t... Lanes>
  static CHOREO_INLINE void copy_every_other(T* dst, const T* src, std::index_sequence<Lanes...>) {
    constexpr size_t lanes = sizeof...(Lanes);
    typedef Word<sizeof(T)> Vector __attribute__((__vector_size__(vector_bytes)));
    // Such loops do so much for each line that few of their loads are in flight.
    for (s64 at = 0; at < 2 * vector_bytes; at += line_bytes)
      __builtin_prefetch(reinterpret_cast<const char*>(src) + 4096 + at, 0, 2);
    Vector first, second;
    std::memcpy(&first, src, sizeof first);
    std::memcpy(&second, src + lanes - 1, sizeof second);
#if defined(__AVX2__) && !defined(__AVX512F__)
    if constexpr (sizeof(T) == 4)  // Moves between the halves are slow, and g++ would make two.
      asm("vshufps $0xd8, %1, %0, %0; vpermpd $0xd8, %0, %0" : "+x"(first) : "x"(second));
    else
#endif
      first = __builtin_shufflevector(first, second, (2 * Lanes + (2 * Lanes >= lanes))...);
    std::memcpy(static_cast<void*>(dst), &first, sizeof first);
  }
#endif
};

template <class... Dims>
CHOREO_INLINE co_dim innermost(Dims... dims) {
  co_dim last = {};
  ((last = dims), ...);
  return last;
}

template <class... Dims>
CHOREO_INLINE bool is_transpose(Dims... dims) {
  const co_dim row = innermost(dims...);
  return row.dst_stride == 1 && row.src_stride > 1 &&
         (... || (dims.src_stride == 1 && dims.size > 1));
}

CHOREO_OUTLINE void copy_contiguous(void* dst, const void* src, const co_dim* dims, int rank,
                                    s64 element, bool streaming = false) {
  CopyPlan(dst, src, dims, rank, element).run(contiguous_plane, streaming);
}

template <size_t Bytes>
CHOREO_OUTLINE void copy_strided(void* dst, const void* src, const co_dim* dims, int rank) {
  CopyPlan(dst, src, dims, rank, Bytes).run(strided_plane<Bytes>);
}

template <size_t Bytes>
CHOREO_OUTLINE void copy_transposed(void* dst, const void* src, const co_dim* dims, int rank,
                                    bool streaming = false) {
  CopyPlan plan(dst, src, dims, rank, Bytes);
  plan.choose_rows(Bytes);
  plan.run(transposed_plane<Bytes>, streaming);
}

// Transposes a small plane whose sizes are constants, and says whether it was one.
template <int Side, class T>
CHOREO_INLINE bool transpose_inline(T* dst, const T* src, co_dim rows, co_dim columns) {
  if constexpr (Side < 4) {
    return false;
  } else {
    if (rows.size % Side != 0 || columns.size % Side != 0)
      return co_impl::transpose_inline<Side / 2>(dst, src, rows, columns);
    if (rows.size * columns.size > 4 * Side * Side) return false;
    constexpr s64 element = sizeof(T);
    for (s64 i = 0; i < rows.size; i += Side)
      for (s64 j = 0; j < columns.size; j += Side)
        SquareBlock<sizeof(T), Side>::transpose(
            reinterpret_cast<char*>(dst + i * rows.dst_stride + j), rows.dst_stride * element,
            reinterpret_cast<const char*>(src + j * columns.src_stride + i),
            columns.src_stride * element);
    return true;
  }
}

template <class T, class... Dims>
CHOREO_INLINE void copy_nonempty(T* dst, const T* src, Dims... dims) {
  constexpr int rank = sizeof...(dims);
  const s64 count = (... * dims.size);
  const bool large = count >= large_copy_bytes / s64(sizeof(T));
  const co_dim row = innermost(dims...);
  if (row.dst_stride == 1 && row.src_stride == 1) {
    if (!large) return co_impl::for_each_row(dst, src, CopyRow(), dims...);
    const co_dim all[] = {dims...};
    return copy_contiguous(dst, src, all, rank, sizeof(T));
  }
  if constexpr (rank > 1) {
    if (is_transpose(dims...) && count >= 16) {
      if constexpr (rank == 2) {
        if (__builtin_constant_p(count) &&
            co_impl::transpose_inline<widest_block<sizeof(T)>>(dst, src, dims...))
          return;
      }
      if (count > 64) {
        const co_dim all[] = {dims...};
        return copy_transposed<sizeof(T)>(dst, src, all, rank);
      }
    }
  }
  if (!large) return co_impl::for_each_row(dst, src, CopyElements(), dims...);
  const co_dim all[] = {dims...};
  copy_strided<sizeof(T)>(dst, src, all, rank);
}

template <class T, size_t... Indices>
CHOREO_OUTLINE void copy_through_scratch(T* dst, const T* src, const co_dim* dims,
                                         std::index_sequence<Indices...>) {
  constexpr int rank = sizeof...(Indices);
  const co_scratch<T> scratch(dims[Indices].size...);
  co_dim in[rank], out[rank];
  s64 dense = 1;
  for (int d = rank - 1; d >= 0; dense *= dims[d--].size) {
    in[d] = {dims[d].size, dense, dims[d].src_stride};
    out[d] = {dims[d].size, dims[d].dst_stride, dense};
  }
  const auto copy = [](T* to, const T* from, const co_dim* steps) {
    if (steps[rank - 1].dst_stride == 1 && steps[rank - 1].src_stride == 1)
      copy_contiguous(to, from, steps, rank, sizeof(T));
    else
      copy_strided<sizeof(T)>(to, from, steps, rank);
  };
  copy(scratch.data(), src, in);
  copy(dst, scratch.data(), out);
}

}  // namespace co_impl

// Dimensions come outermost first. The two sides share no element.
template <class T, class... Dims>
CHOREO_INLINE void co_copy(T* dst, const T* src, Dims... dims) {
  static_assert(sizeof(T) == sizeof(co_impl::Word<sizeof(T)>), "not an element type");
  static_assert(sizeof...(dims) <= 2 * co_impl::max_rank);
  if constexpr (sizeof...(dims) == 0)
    *dst = *src;
  else if ((... && (dims.size > 0)))
    co_impl::copy_nonempty(dst, src, dims...);
}

// co_copy for one tile of a destination that has `total` elements in all, is being written tile by
// tile, and will not be read soon. If that is large, the tile bypasses the cache, and the function
// must call co_stream_fence before it returns.
template <class T, class... Dims>
CHOREO_INLINE void co_stream(s64 total, T* dst, const T* src, Dims... dims) {
  if constexpr (sizeof...(dims) > 0) {
    constexpr s64 element = sizeof(T);
    const co_dim row = co_impl::innermost(dims...);
    const s64 outer_strides = (... | (dims.dst_stride == 1 ? 0 : dims.dst_stride));
    if (total >= co_impl::min_streamed_bytes / element && (... && (dims.size > 0)) &&
        co_impl::suits_streaming(dst, outer_strides * element, row.size * element)) {
      const bool large = (... * dims.size) >= co_impl::large_copy_bytes / element;
      const bool contiguous = row.dst_stride == 1 && row.src_stride == 1;
      if (contiguous && !large)
        return co_impl::for_each_row(dst, src, co_impl::StreamRow(), dims...);
      const co_dim all[] = {dims...};
      if (contiguous)
        return co_impl::copy_contiguous(dst, src, all, sizeof...(dims), element, true);
      if (co_impl::is_transpose(dims...))
        return co_impl::copy_transposed<sizeof(T)>(dst, src, all, sizeof...(dims), true);
    }
  }
  co_copy(dst, src, dims...);
}

// co_copy, as if through a temporary.
template <class T, class... Dims>
CHOREO_INLINE void co_move(T* dst, const T* src, Dims... dims) {
  if constexpr (sizeof...(dims) > 0) {
    const auto written = co_impl::footprint(dst, {co_axis{dims.size, dims.dst_stride}...});
    const auto read = co_impl::footprint(src, {co_axis{dims.size, dims.src_stride}...});
    if (!CHOREO_LIKELY(!written.meets(read))) {
      if (dst == src && (... && (dims.dst_stride == dims.src_stride))) return;
      const co_dim all[] = {dims...};
      return co_impl::copy_through_scratch(dst, src, all, std::index_sequence_for<Dims...>());
    }
  }
  co_copy(dst, src, dims...);
}

}  // namespace choreo::detail
