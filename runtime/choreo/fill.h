// Filling a strided view, or the border around a box in it.
#pragma once

#include "copy_plan.h"

namespace choreo::detail {

namespace co_impl {

// Up to this size, loops at the call site beat a call.
constexpr s64 inline_fill_bytes = 1024;

template <class T, class... Axes>
CHOREO_INLINE void fill_inline(T* dst, T value, co_axis outer, Axes... inner) {
  for (s64 i = 0; i < outer.size; ++i) {
    if constexpr (sizeof...(inner) == 0)
      dst[i * outer.stride] = value;
    else
      co_impl::fill_inline(dst + i * outer.stride, value, inner...);
  }
}

template <class T>
CHOREO_OUTLINE void fill_planned(T* dst, T value, const co_dim* dims, int rank) {
  CopyPlan(dst, &value, dims, rank, sizeof(T)).run(filled_plane<sizeof(T)>);
}

CHOREO_INLINE co_border clamped(co_border border) {
  const s64 low = lesser(greater(border.low, 0), border.size);
  const s64 high = lesser(greater(border.low + border.count, low), border.size);
  return {border.size, border.stride, low, high - low};
}

template <class T, class... Borders>
CHOREO_INLINE void fill_border_inline(T* dst, T value, co_border outer, Borders... inner) {
  const s64 high = outer.low + outer.count;
  co_impl::fill_inline(dst, value, {outer.low, outer.stride}, co_axis{inner.size, inner.stride}...);
  if constexpr (sizeof...(inner) > 0) {
    for (s64 i = outer.low; i < high; ++i)
      co_impl::fill_border_inline(dst + i * outer.stride, value, inner...);
  }
  co_impl::fill_inline(dst + high * outer.stride, value, {outer.size - high, outer.stride},
                       co_axis{inner.size, inner.stride}...);
}

// Peels the two slabs outside the box off each dimension in turn.
template <class T>
CHOREO_OUTLINE void fill_border_planned(T* dst, T value, const co_border* borders, int rank) {
  co_dim dims[2 * max_rank];
  for (int d = 0; d < rank; ++d) dims[d] = {borders[d].size, borders[d].stride, 0};
  for (int d = 0; d < rank; ++d) {
    const auto [size, stride, low, count] = borders[d];
    dims[d].size = low;
    if (low > 0) co_impl::fill_planned(dst, value, dims, rank);
    dims[d].size = size - low - count;
    if (dims[d].size > 0) co_impl::fill_planned(dst + (low + count) * stride, value, dims, rank);
    if (count == 0) return;
    dims[d].size = count;
    dst += low * stride;
  }
}

}  // namespace co_impl

template <class T, class... Axes>
CHOREO_INLINE void co_fill(T* dst, co_impl::NonDeduced<T> value, Axes... axes) {
  if constexpr (sizeof...(axes) == 0) {
    *dst = value;
  } else if ((... && (axes.size > 0))) {
    if ((... * axes.size) <= co_impl::inline_fill_bytes / s64(sizeof(T)))
      return co_impl::fill_inline(dst, value, axes...);
    const co_dim dims[] = {{axes.size, axes.stride, 0}...};
    co_impl::fill_planned(dst, value, dims, sizeof...(axes));
  }
}

template <class T, class... Borders>
CHOREO_INLINE void co_fill_outside([[maybe_unused]] T* dst,
                                   [[maybe_unused]] co_impl::NonDeduced<T> value,
                                   Borders... borders) {
  if constexpr (sizeof...(borders) > 0) {
    if ((... && (borders.low <= 0 && borders.low + borders.count >= borders.size))) return;
    if ((... || (borders.size <= 0))) return;
    const s64 count = (... * borders.size);
    // Only a constant box makes short code: otherwise this is the rare, ragged tile.
    const bool constant = (... && __builtin_constant_p(borders.size + borders.low + borders.count));
    if (constant && count <= 16 * co_impl::inline_fill_bytes / s64(sizeof(T)))
      return co_impl::fill_border_inline(dst, value, co_impl::clamped(borders)...);
    const co_border all[] = {co_impl::clamped(borders)...};
    co_impl::fill_border_planned(dst, value, all, sizeof...(borders));
  }
}

}  // namespace choreo::detail
