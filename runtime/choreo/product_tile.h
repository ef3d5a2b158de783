// The register tile: a few rows of sums, each a few vectors wide, that take their terms in order.
#pragma once

#include "product_vectors.h"

namespace choreo::detail {

// How a term joins its sum. With `co_pairs`, each 32-bit factor holds two s16 of successive terms.
enum co_step { co_plain, co_fused, co_pairs };

namespace co_impl {

// The sums take three quarters of the vector registers.
constexpr int tile_rows = 6;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int tile_vectors = 4;
#else
constexpr int tile_vectors = 2;
#endif

#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
constexpr bool multiplies_pairs = true;
#else
constexpr bool multiplies_pairs = false;
#endif

template <class T>
constexpr bool fits_s16 = std::is_integral_v<T> && (sizeof(T) == 1 || std::is_same_v<T, s16>);
template <class Sum, class A, class B>
constexpr bool takes_pairs =
    multiplies_pairs && std::is_same_v<FactorFor<Sum>, u32> && fits_s16<A> && fits_s16<B>;

// c[c_rows[i] + j] += a[a_rows[i] + a_terms[k]] * b[k * b_stride + j], for each k below `depth`.
// If there is an `initial` value, the sums start from it and `c` is not read.
template <class Factor>
struct Tile {
  Factor* c;
  const s64* c_rows;
  const Factor* a;
  const s64 *a_rows, *a_terms;
  const Factor* b;
  s64 b_stride, depth;
  const Factor* initial;
};

template <class Sum, co_step Step, class Factors>
CHOREO_INLINE Factors add_term(Factors sums, Factors a, Factors b) {
  if constexpr (Step == co_pairs) {
#if defined(__AVX512VNNI__)
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__) && !defined(__AVX512F__)
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#elif defined(__AVX2__)
    Factors products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
#endif
    return sums;
  } else if constexpr (Step == co_fused) {
#if defined(__FMA__) && defined(__AVX2__)
    if constexpr (sizeof(sums[0]) == 4)
      asm("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    else
      asm("vfmadd231pd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    for (int lane = 0; lane < lanes_of<FactorFor<Sum>>; ++lane)
      sums[lane] = std::fma(a[lane], b[lane], sums[lane]);
#endif
    return rounded_to<Sum>(sums);
  } else {
    return rounded_to<Sum>(sums + a * b);
  }
}

// Folds keep the sums in registers even at -O1. UBSan's checks would triple the time.
template <class Sum, co_step Step, int Vectors, int Lanes, class Factor, int... Places>
__attribute__((__no_sanitize__("undefined"))) CHOREO_INLINE void add_places(
    const Tile<Factor>& tile, std::integer_sequence<int, Places...>) {
  Vec<Factor, Lanes> sums[sizeof...(Places)];
  Factor* const c = tile.c;
  const s64* const c_rows = tile.c_rows;
  if (tile.initial) {
    ((sums[Places] = splat<Factor, Lanes>(*tile.initial)), ...);
  } else {
    const Factor* const own[] = {c + c_rows[Places / Vectors] + Places % Vectors * Lanes...};
    ((sums[Places] = load_vector<Factor, Lanes>(own[Places])), ...);
    (__builtin_prefetch(own[Places] + Vectors * Lanes, 1), ...);  // The next tile is to the right.
  }
  const Factor* const a[] = {tile.a + tile.a_rows[Places / Vectors]...};
  const Factor* b = tile.b;
  const s64 b_stride = tile.b_stride;
  CHOREO_UNROLL(2)
  for (const s64 *term = tile.a_terms, *end = term + tile.depth; term != end; ++term, b += b_stride)
    ((sums[Places] = add_term<Sum, Step>(sums[Places], splat<Factor, Lanes>(a[Places][*term]),
                                         load_vector<Factor, Lanes>(b + Places % Vectors * Lanes))),
     ...);
  Factor* const rows[] = {c + c_rows[Places / Vectors]...};
  (store_vector(rows[Places] + Places % Vectors * Lanes, sums[Places]), ...);
}

template <class Sum, co_step Step, int Rows, int Vectors>
CHOREO_OUTLINE void add_tile(const Tile<FactorFor<Sum>>& tile) {
  constexpr int lanes = lanes_of<FactorFor<Sum>>;
  add_places<Sum, Step, Vectors, lanes>(tile, std::make_integer_sequence<int, Rows * Vectors>());
}

// The height of the next tile when so many rows are left: 6, 4, 2 or 1.
constexpr int next_tile_rows(s64 left) {
  return left >= tile_rows && left != 8 ? tile_rows : left >= 4 ? 4 : left >= 2 ? 2 : 1;
}

template <class Sum, co_step Step, int Vectors = tile_vectors>
CHOREO_INLINE void add_any_tile(const Tile<FactorFor<Sum>>& tile, int rows, s64 vectors) {
  if constexpr (Vectors > 1)
    if (vectors < Vectors) return add_any_tile<Sum, Step, Vectors - 1>(tile, rows, vectors);
  if (rows == tile_rows) return add_tile<Sum, Step, tile_rows, Vectors>(tile);
  if (rows == 4) return add_tile<Sum, Step, 4, Vectors>(tile);
  if (rows == 2) return add_tile<Sum, Step, 2, Vectors>(tile);
  add_tile<Sum, Step, 1, Vectors>(tile);
}

}  // namespace co_impl
}  // namespace choreo::detail
