// Fragments of rank 1, and the reductions that make them from the tensor cores' sums.
#pragma once

#include "device_reduce.cuh"
#include "fragments.cuh"

namespace choreo::detail {

// An element for each row of a matrix of sums. The four lanes that share a row all have it.
template <class T, int Length, int Warps>
struct co_rows : co_elementwise<co_rows<T, Length, Warps>, T> {
  static constexpr int co_count = 2 * co_sums<T, Length, 1, Warps>::tiles;
  static constexpr int co_first_sharer = 1, co_sharers = 4;
  T of[co_count];

  static CHOREO_DEVICE co_cell co_nth(int n) { return co_cell::of<Warps>(n / 2, n % 2 * 2); }
  static CHOREO_DEVICE int co_position(co_cell cell) { return cell.co_row; }
  static CHOREO_DEVICE bool co_has(co_cell cell) {
    return Length % (16 * Warps) == 0 || cell.co_row < Length;
  }
  static CHOREO_DEVICE bool co_leads() { return co_impl::lane() % 4 == 0; }
  CHOREO_DEVICE T& co_at(co_cell cell) { return of[2 * cell.tile + cell.index / 2 % 2]; }
};

// An element for each column. Every fourth lane has it, in each warp.
template <class T, int Length, int Warps>
struct co_columns : co_elementwise<co_columns<T, Length, Warps>, T> {
  static constexpr int co_count = (Length + 7) / 8 * 2;
  static constexpr int co_first_sharer = 4, co_sharers = 8;
  T of[co_count];

  static CHOREO_DEVICE co_cell co_nth(int n) { return co_cell::of<Warps>(0, n / 2 * 4 + n % 2); }
  static CHOREO_DEVICE int co_position(co_cell cell) { return cell.co_column; }
  static CHOREO_DEVICE bool co_has(co_cell cell) {
    return Length % 8 == 0 || cell.co_column < Length;
  }
  static CHOREO_DEVICE bool co_leads() { return threadIdx.x % (32 * Warps) < 4; }
  CHOREO_DEVICE T& co_at(co_cell cell) { return of[cell.index / 4 * 2 + cell.index % 2]; }
};

// The elements are the first column of `from`.
template <class Element, class Vector, class Pointer>
CHOREO_DEVICE void co_load_vector(Vector& vector, const co_device_matrix<Pointer>& from) {
  using namespace co_impl;
  CHOREO_DEVICE_UNROLL()
  for (int n = 0; n < Vector::co_count; ++n) {
    const auto element = from.or_zero(Vector::co_position(Vector::co_nth(n)), 0);
    vector.of[n] = element_as<Pointee<decltype(vector.of + 0)>>(element_as<Element>(element));
  }
}

namespace co_impl {

template <char Operator, class T>
CHOREO_DEVICE T neutral() {
  if constexpr (Operator == '+') return T(0);
  else if constexpr (std::is_floating_point_v<T>) return T(__int_as_float(0x7fffffff));
  else return std::is_signed_v<T> ? T(u64(1) << (8 * sizeof(T) - 1)) : T(0);
}

}  // namespace co_impl

// Gives each lane of a warp the combination of what all its sharers have.
template <char Operator = '+', class Vector>
CHOREO_DEVICE void co_all_reduce(Vector& vector) {
  CHOREO_DEVICE_UNROLL()
  for (auto& share : vector.of) {
    using T = std::remove_reference_t<decltype(share)>;
    CHOREO_DEVICE_UNROLL()
    for (int distance = 1; distance < Vector::co_sharers; distance *= 2) {
      const T other = T(__shfl_xor_sync(~0u, +share, distance * Vector::co_first_sharer));
      share = co_impl::combined<Operator>(share, other);
    }
  }
}

// Combines in `Wide`, and converts to `Element`. Columns can only be reduced by a single warp.
template <char Operator, class Wide, class Element, template <class, int, int> class Vector,
          class T, int Length, int Warps, class Sums>
CHOREO_DEVICE void co_reduce(Vector<T, Length, Warps>& vector, Sums& matrix) {
  using namespace co_impl;
  Vector<Wide, Length, Warps> totals;
  co_fill_fragment(totals, neutral<Operator, Wide>());
  CHOREO_DEVICE_UNROLL()
  for (int n = 0; n < Sums::co_count; ++n)
    if (const co_cell cell = Sums::co_nth(n); Sums::co_has(cell))
      totals.co_at(cell) =
          combined<Operator>(totals.co_at(cell), element_as<Wide>(matrix.co_at(cell)));
  co_all_reduce<Operator>(totals);
  CHOREO_DEVICE_UNROLL()
  for (int n = 0; n < totals.co_count; ++n)
    vector.of[n] = element_as<T>(element_as<Element>(totals.of[n]));
}

}  // namespace choreo::detail
