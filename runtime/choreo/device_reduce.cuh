// Combining a value of each thread of a team, by shuffles.
#pragma once

#include "maths.h"
#include "team.cuh"

namespace choreo::detail {
namespace co_impl {

// '+', '<' for the minimum or '>' for the maximum. As with fmax, a number wins over NaN.
template <char Operator, class T>
CHOREO_DEVICE T combined(T a, T b) {
  if constexpr (Operator == '+') return T(co_add(a, b));
  else if constexpr (!std::is_floating_point_v<T>) return (a < b) == (Operator == '<') ? a : b;
  else if constexpr (Operator == '<') return ::fmin(a, b);
  else return ::fmax(a, b);
}

}  // namespace co_impl

// Gives each lane of a warp the combination of what all have.
template <char Operator, class T>
CHOREO_DEVICE void co_reduce_team(T* own) {
  CHOREO_DEVICE_UNROLL()
  for (int distance = 1; distance < 32; distance *= 2)
    *own = co_impl::combined<Operator>(*own, T(__shfl_xor_sync(~0u, +*own, distance)));
}

// The same for a block of whole warps. `partials` has room for an element of each warp.
template <char Operator, class T>
CHOREO_DEVICE void co_reduce_team(T* own, T* partials) {
  co_reduce_team<Operator>(own);
  if (blockDim.x == 32) return;
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = *own;
  __syncthreads();
  *own = partials[0];
  CHOREO_DEVICE_UNROLL(1)
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp)
    *own = co_impl::combined<Operator>(*own, partials[warp]);
}

}  // namespace choreo::detail
