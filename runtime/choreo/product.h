// The CPU's matrix product. `a` is packed once; `b` is packed a panel of columns at a time, and
// each panel meets all of `a` while it is in the first cache.
#pragma once

#include "product_pack.h"
#include "scratch.h"

namespace choreo::detail {
namespace co_impl {

// The sums that stay in registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int tile_rows = 8, tile_vectors = 2;
#elif defined(__AVX2__) && defined(__FMA__)
constexpr int tile_rows = 4, tile_vectors = 3;
#else
constexpr int tile_rows = 4, tile_vectors = 2;
#endif

// Bytes are multiplied as floats, which is faster, and exact while a sum stays below 2^24.
constexpr int max_depth = 128;
static_assert(max_depth * 255 * 255 < 1 << 24);

// `c` += `a` [rows, Depth] times `b` [Depth, Vectors * Count]. Folds keep the sums in registers
// even at -O1. Sanitizers skip it: packing has checked the operands, and the caller checks `c`.
template <int Depth, int Vectors, int Count, class Sum, class Factor, int... Places>
__attribute__((__no_sanitize__("address", "undefined"))) CHOREO_OUTLINE void add_panel(
    Sum* c, s64 c_stride, int rows, const Factor* a, const Factor* b,
    std::integer_sequence<int, Places...>) {
  using Stored = std::conditional_t<std::is_integral_v<Sum>, u32, Sum>;
  typedef Stored Sums
      __attribute__((__vector_size__(sizeof(Sum) * Count), __aligned__(1), __may_alias__));
  typedef Factor Factors __attribute__((__vector_size__(sizeof(Factor) * Count), __may_alias__));
  const Factors* const panel = reinterpret_cast<const Factors*>(b);
  for (; rows > 0; rows -= tile_rows, a += tile_rows * Depth, c += tile_rows * c_stride) {
    Factors tile[] = {a[Places / Vectors * Depth] * panel[Places % Vectors]...};
    for (s64 k = 1; k < Depth; ++k)
      ((tile[Places] += a[Places / Vectors * Depth + k] * panel[k * Vectors + Places % Vectors]),
       ...);
    using Whole = Vec<std::conditional_t<std::is_integral_v<Sum>, s32, Sum>, Count>;
    ((reinterpret_cast<Sums*>(c + Places / Vectors * c_stride)[Places % Vectors] +=
      Sums(__builtin_convertvector(tile[Places], Whole))),
     ...);
  }
}

// Adds to the columns of `c` from `First` on, in panels that get narrower towards the edge.
template <int M, int N, int Depth, int First, class Sum, class Factor, class B>
CHOREO_INLINE void add_columns(Sum* c, const Factor* a, Factor* panel, const B* b, s64 b_stride_j,
                               s64 b_stride_k) {
  if constexpr (First < N) {
    constexpr int lanes = lesser(int(vector_bytes / sizeof(Factor)), N - First);
    constexpr int vectors = lesser((N - First) / lanes, tile_vectors), width = vectors * lanes;
    constexpr int end = N - (N - First) % width;
    for (int j = First; j < end; j += width) {
      pack_operand<Depth, width>(panel, b + j * b_stride_j, b_stride_k, b_stride_j);
      add_panel<Depth, vectors, lanes>(c + j, N, M, a, panel,
                                       std::make_integer_sequence<int, tile_rows * vectors>());
    }
    add_columns<M, N, Depth, end>(c, a, panel, b, b_stride_j, b_stride_k);
  }
}

template <class Sum, class A, class B>
constexpr bool can_multiply =
    std::is_same_v<Sum, s32>
        ? std::is_integral_v<A> && std::is_integral_v<B> && sizeof(A) == 1 && sizeof(B) == 1
        : std::is_floating_point_v<Sum> && std::is_same_v<Computed<A>, Sum> &&
              std::is_same_v<Computed<B>, Sum>;

}  // namespace co_impl

// c(i, j) += the sum over k of a(i, k) * b(j, k), where `c` is dense and row-major. Integers wrap.
template <int M, int N, int K, class Sum, class A, class B>
CHOREO_INLINE void multiply_add(Sum* c, const A* a, s64 a_stride_i, s64 a_stride_k, const B* b,
                                s64 b_stride_j, s64 b_stride_k) {
  using namespace co_impl;
  static_assert(M > 0 && N > 0 && K > 0 && M % 8 == 0 && N % 8 == 0 && K % 4 == 0);
  static_assert(can_multiply<Sum, A, B>);
  using Factor = std::conditional_t<std::is_integral_v<Sum>, float, Sum>;
  constexpr int depth = lesser(K, max_depth), end = K - K % depth;
#ifdef CHOREO_ASAN
  for (int i = 0; i < M; ++i) (void)static_cast<volatile Sum*>(c)[i * N];
  (void)static_cast<volatile Sum*>(c)[M * N - 1];
#endif
  {
    constexpr int panel_size = depth * tile_vectors * int(vector_bytes / sizeof(Factor));
    const co_scratch<Factor> packed(panel_size + M * depth);
    Factor *const panel = packed.data(), *const packed_a = panel + panel_size;
    for (int k = 0; k < end; k += depth) {
      pack_operand<M, depth>(packed_a, a + k * a_stride_k, a_stride_i, a_stride_k);
      add_columns<M, N, depth, 0>(c, packed_a, panel, b + k * b_stride_k, b_stride_j, b_stride_k);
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
