// The CPU's `mma`. `a` is packed once; `b` is packed a panel of columns at a time, and each panel
// meets all of `a` while it is in the first cache.
#pragma once

#include "product_operands.h"
#include "product_pack.h"
#include "product_tile.h"
#include "scratch.h"

namespace choreo::detail {
namespace co_impl {

constexpr int max_depth = 128;

template <s64 Step, class Indices>
struct Multiples;
template <s64 Step, int... Indices>
struct Multiples<Step, std::integer_sequence<int, Indices...>> {
  static constexpr s64 all[] = {Indices * Step...};
};
template <s64 Step, int Count>
constexpr const s64* multiples = Multiples<Step, std::make_integer_sequence<int, Count>>::all;

// Adds to `Rows` rows of `c`, which is N wide. Sanitizers skip it: packing has checked the
// operands, and the caller checks `c`.
template <int Rows, int N, int Depth, int Vectors, int Lanes, co_step Step, class Factor>
__attribute__((__no_sanitize__("address", "undefined"))) CHOREO_OUTLINE void add_panel(
    Factor* c, const Factor* a, const Factor* b) {
  constexpr int height = lesser(Rows, Vectors > 2 || tile_vectors == 2 ? tile_rows : 8);
  constexpr int end = Rows - Rows % height;
  for (int i = 0; i < end; i += height)
    add_places<Factor, Step, Vectors, Lanes>(
        Tile<Factor>{c + i * N, multiples<N, height>, a + i * Depth, multiples<Depth, height>,
                     multiples<1, Depth>, b, Vectors * Lanes, Depth, nullptr},
        std::make_integer_sequence<int, height * Vectors>());
  if constexpr (end < Rows)
    add_panel<Rows - end, N, Depth, Vectors, Lanes, Step>(c + end * N, a + end * Depth, b);
}

// Adds to the columns of `c` from `First` on, in panels that get narrower towards the edge.
template <int M, int N, int Depth, int First, co_step Step, class Factor, class B>
CHOREO_INLINE void add_columns(Factor* c, const Factor* a, Factor* panel, const B* b,
                               s64 b_stride_j, s64 b_stride_k) {
  if constexpr (First < N) {
    constexpr int lanes = lesser(lanes_of<Factor>, N - First);
    constexpr int vectors = lesser((N - First) / lanes, tile_vectors), width = vectors * lanes;
    constexpr int end = N - (N - First) % width, steps = Step == co_pairs ? Depth / 2 : Depth;
    for (int j = First; j < end; j += width) {
      pack_operand<Depth, width>(panel, b + j * b_stride_j, b_stride_k, b_stride_j);
      if constexpr (Step == co_pairs) pair_rows<lanes>(panel, Depth, width);
      add_panel<M, N, steps, vectors, lanes, Step>(c + j, a, panel);
    }
    add_columns<M, N, Depth, end, Step>(c, a, panel, b, b_stride_j, b_stride_k);
  }
}

}  // namespace co_impl

// c(i, j) += the sum over k of a(i, k) * b(j, k), where `c` is dense and row-major. Integers wrap.
template <int M, int N, int K, class Sum, class A, class B>
CHOREO_INLINE void multiply_add(Sum* c, const A* a, s64 a_stride_i, s64 a_stride_k, const B* b,
                                s64 b_stride_j, s64 b_stride_k) {
  using namespace co_impl;
  using Factor = FactorFor<Sum>;
  static_assert(M > 0 && N > 0 && K > 0 && M % 8 == 0 && N % 8 == 0 && K % 4 == 0);
  static_assert(is_stored_as<Sum, Factor>);
  constexpr co_step step = takes_pairs<Sum, A, B> ? co_pairs : co_plain;
  constexpr int depth = lesser(K, max_depth), end = K - K % depth;
#ifdef CHOREO_ASAN
  for (int i = 0; i < M; ++i) (void)static_cast<volatile Sum*>(c)[i * N];
  (void)static_cast<volatile Sum*>(c)[M * N - 1];
#endif
  {
    constexpr int panel_size = depth * tile_vectors * lanes_of<Factor>;
    const co_scratch<Factor> packed(panel_size + M * depth);
    Factor *const panel = packed.data(), *const packed_a = panel + panel_size;
    for (int k = 0; k < end; k += depth) {
      pack_operand<M, depth>(packed_a, a + k * a_stride_k, a_stride_i, a_stride_k);
      if constexpr (step == co_pairs) pair_neighbours(packed_a, M * depth);
      add_columns<M, N, depth, 0, step>(reinterpret_cast<Factor*>(c), packed_a, panel,
                                        b + k * b_stride_k, b_stride_j, b_stride_k);
    }
  }
  if constexpr (end < K)
    detail::multiply_add<M, N, K - end>(c, a + end * a_stride_k, a_stride_i, a_stride_k,
                                        b + end * b_stride_k, b_stride_j, b_stride_k);
}

namespace co_impl {

// Fills the row-major `dense`. Four columns are one word, into which the kept two are shifted.
template <int M, int K, class A, class Bits>
CHOREO_INLINE void expand_sparse(A* dense, const A* a, s64 a_stride_i, s64 a_stride_k,
                                 const Bits* positions, s64 stride_i, s64 stride_k) {
  using Element = std::conditional_t<sizeof(A) == 1, u8, u16>;
  using Quad = std::conditional_t<sizeof(A) == 1, u32, u64>;
  constexpr int element_bits = 8 * sizeof(A), codes_in_word = 2 * sizeof(Bits);
  for (int i = 0; i < M; ++i) {
    Quad codes[K / 4];
    for (int q = 0; q < K / 4; ++q)
      codes[q] = positions[i * stride_i + q / codes_in_word * stride_k] >> q % codes_in_word * 4;
    for (int q = 0; q < K / 4; ++q) {
      Element first, second;
      std::memcpy(&first, a + i * a_stride_i + 2 * q * a_stride_k, sizeof first);
      std::memcpy(&second, a + i * a_stride_i + (2 * q + 1) * a_stride_k, sizeof second);
      const Quad quad = Quad(first) << (codes[q] & 3) * element_bits |
                        Quad(second) << (codes[q] >> 2 & 3) * element_bits;
      std::memcpy(static_cast<void*>(dense + i * K + 4 * q), &quad, sizeof quad);
    }
  }
}

}  // namespace co_impl

// The same, where `a` keeps two of each four columns, and `positions` has four bits to say which.
template <int M, int N, int K, class Sum, class A, class B, class Bits>
CHOREO_INLINE void multiply_add_sparse(Sum* c, const A* a, s64 a_stride_i, s64 a_stride_k,
                                       const B* b, s64 b_stride_j, s64 b_stride_k,
                                       const Bits* positions, s64 stride_i, s64 stride_k) {
  const co_scratch<A> dense(M * K);
  co_impl::expand_sparse<M, K>(dense.data(), a, a_stride_i, a_stride_k, positions, stride_i,
                               stride_k);
  detail::multiply_add<M, N, K>(c, dense.data(), K, 1, b, b_stride_j, b_stride_k);
}

}  // namespace choreo::detail
