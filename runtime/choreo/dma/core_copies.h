// The copies and fills that the core makes, because the engine cannot.
#pragma once

#include "../overlap.h"

#if CHOREO_DMA_SIMULATOR
#include "simulator.h"
#else
namespace choreo::detail {
CHOREO_INLINE void co_computing() {}
CHOREO_INLINE void co_count_core_bytes(s64) {}
}  // namespace choreo::detail
#endif

namespace choreo::detail {

// Keeps the C++ compiler from moving accesses across it: the engine touches memory behind its back,
// and a scratchpad's bytes hold elements of one type after another.
CHOREO_INLINE void co_reuse() { __asm__ volatile("" ::: "memory"); }

namespace co_impl {

template <class T>
void copy_by_core(T* dst, const T* src) {
  *dst = *src;
}
template <class T, class... Dims>
void copy_by_core(T* dst, const T* src, co_dim outer, Dims... inner) {
  for (s64 i = 0; i < outer.size; ++i)
    co_impl::copy_by_core(dst + i * outer.dst_stride, src + i * outer.src_stride, inner...);
}

}  // namespace co_impl

template <class T, class... Dims>
void co_core_copy(T* dst, const T* src, Dims... dims) {
  co_count_core_bytes((s64(sizeof(T)) * ... * co_impl::greater(dims.size, 0)));
  co_impl::copy_by_core(dst, src, dims...);
}

// The same, as if through a temporary. Firmware has no memory for one.
template <class T, class... Dims>
void co_core_move([[maybe_unused]] const char* where, T* dst, const T* src, Dims... dims) {
  if (dst == src && (... && (dims.dst_stride == dims.src_stride))) return;
#ifdef CHOREO_FREESTANDING
  co_fail(where, "dma-overlap", "the source and the destination share elements");
#else
  co_count_core_bytes((s64(sizeof(T)) * ... * co_impl::greater(dims.size, 0)));
  co_move(dst, src, dims...);
#endif
}

template <class T>
void co_core_fill(T* dst, co_impl::NonDeduced<T> value) {
  *dst = value;
}
template <class T, class... Axes>
void co_core_fill(T* dst, co_impl::NonDeduced<T> value, co_axis outer, Axes... inner) {
  for (s64 i = 0; i < outer.size; ++i) detail::co_core_fill(dst + i * outer.stride, value, inner...);
}

template <class T>
void co_core_fill_outside(T*, co_impl::NonDeduced<T>) {}
template <class T, class... Borders>
void co_core_fill_outside(T* dst, co_impl::NonDeduced<T> value, co_border outer, Borders... inner) {
  const auto keeps_all = [](const co_border& each) {
    return each.low <= 0 && each.low + each.count >= each.size;
  };
  if ((keeps_all(outer) && ... && keeps_all(inner))) return;
  for (s64 i = 0; i < outer.size; ++i) {
    T* const part = dst + i * outer.stride;
    if (outer.low <= i && i < outer.low + outer.count)
      detail::co_core_fill_outside(part, value, inner...);
    else
      detail::co_core_fill(part, value, co_axis{inner.size, inner.stride}...);
  }
}

}  // namespace choreo::detail
