// Fills by a team of threads. Neighbouring threads take neighbouring elements.
#pragma once

#include "fill.h"
#include "tiled.cuh"

namespace choreo::detail {
namespace co_impl {

// Plain loops, which unroll, so that a small local buffer stays in registers.
template <class To, class... Axes>
CHOREO_DEVICE void fill_alone(To dst, Pointee<To> value, co_axis outer, Axes... inner) {
  for (s64 i = 0; i < outer.size; ++i) {
    if constexpr (sizeof...(inner) == 0)
      dst[i * outer.stride] = value;
    else
      co_impl::fill_alone(dst + i * outer.stride, value, inner...);
  }
}

}  // namespace co_impl

template <class Team, class To, class... Borders>
CHOREO_DEVICE void co_team_fill_outside(To dst, co_impl::Pointee<To> value, Borders... given) {
  constexpr int R = sizeof...(given);
  const co_border borders[] = {given...};
  bool covered = true;
  u64 total = 1;
  CHOREO_DEVICE_UNROLL()
  for (int d = 0; d < R; ++d) {
    const auto [size, stride, origin, kept] = borders[d];
    covered &= origin <= 0 && origin + kept >= size;
    total *= u64(co_impl::greater(size, 0));
  }
  if (covered) return;
  for (u64 number = Team::co_rank(); number < total; number += co_size_of<Team>()) {
    u64 rest = number;
    s64 offset = 0;
    bool inside = true;
    CHOREO_DEVICE_UNROLL()
    for (int d = R - 1; d >= 0; --d) {
      const auto [size, stride, origin, kept] = borders[d];
      const s64 index = s64(d ? rest % u64(size) : rest);
      if (d) rest /= u64(size);
      offset += index * stride;
      inside &= origin <= index && index < origin + kept;
    }
    if (!inside) dst[offset] = value;
  }
}

template <class Team, class To, class... Axes>
CHOREO_DEVICE void co_team_fill(To dst, co_impl::Pointee<To> value, Axes... axes) {
  if constexpr (sizeof...(axes) == 0) {
    if (Team::co_rank() == 0) *dst = value;
  } else if constexpr (Team::co_size == 1) {
    co_impl::fill_alone(dst, value, axes...);
  } else {
    detail::co_team_fill_outside<Team>(dst, value, co_border{axes.size, axes.stride, 0, 0}...);
  }
}

}  // namespace choreo::detail
