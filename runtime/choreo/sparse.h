// Host code for 2:4 sparse products: of each four columns of a row, two are kept.
#pragma once

#include <random>

#include "spanned.h"

namespace choreo::detail::co_sparse {

// Metadata has one layout here, so there is nothing to reorder.
template <class Word>
void prepack_v2_fp8_reorder(const co_matrix<Word>& from, const co_matrix<u32>& to) {
  static_assert(std::is_same_v<const Word, const u32>);
  choreo_assert(from.element_count() == to.element_count(), "prepack: the sizes differ");
  if (to.bytes()) std::memmove(to.data(), from.data(), to.bytes());
}
template <class Word>
void prepack_v2_16bit_reorder(const co_matrix<Word>& from, const co_matrix<u32>& to) {
  co_sparse::prepack_v2_fp8_reorder(from, to);
}

template <class T, class Meta = u32>
class SparseHostPolicy {
 public:
  static void init_structured_sparse_A(const co_matrix<T>& dense, std::mt19937& generator) {
    const auto nonzero = [&] {
      for (;;) {
        const T value = T(float(int(generator() % 0x20001) - 0x10000) * 0x1p-16f);
        if (float(value) != 0) return value;
      }
    };
    scatter(dense, [&] { return random_places(generator); }, nonzero);
  }

  static void init_structured_sparse_A_ones(const co_matrix<T>& dense, std::mt19937& generator,
                                            bool random = false, int first = 0, int second = 1) {
    choreo_assert(random || (first != second && unsigned(first | second) < 4),
                  "init_structured_sparse_A_ones: the places are two of 0 to 3");
    const auto places = [&] {
      return random ? random_places(generator) : 1u << first | 1u << second;
    };
    scatter(dense, places, [] { return T(1.0f); });
  }

  static void encode(const co_matrix<T>& dense, const co_matrix<T>& packed,
                     const co_matrix<Meta>& meta) {
    const std::size_t rows = dense.shape()[0], depth = dense.shape()[1], words = meta.shape()[1];
    const std::size_t covered = words ? depth / words : 0;
    choreo_assert(packed.shape() == mdspan<2>(rows, depth / 2) && meta.shape()[0] == rows,
                  "encode: for a dense [M, K], `packed` is [M, K / 2] and `meta` has M rows");
    choreo_assert((covered == 8 || covered == 16 || covered == 32) && covered * words == depth &&
                      covered <= 8 * sizeof(Meta),
                  "encode: an element of `meta` covers 8, 16 or 32 columns, with a bit for each");
    const T* four = dense.data();
    T* kept = packed.data();
    for (std::size_t word = 0; word < rows * words; ++word) {
      u32 codes = 0;
      for (std::size_t shift = 0; shift < covered; shift += 4, four += 4) {
        const u32 places = kept_places(four);
        const u32 first = u32(__builtin_ctz(places)), second = u32(31 - __builtin_clz(places));
        *kept++ = four[first];
        *kept++ = four[second];
        codes |= (first | second << 2) << shift;
      }
      meta.data()[word] = Meta(codes);
    }
  }

  static void prepack(const co_matrix<u8>& bytes, const co_matrix<u32>& words) {
    choreo_assert(bytes.shape() == mdspan<2>(words.shape()[0], 4 * words.shape()[1]),
                  "prepack: the bytes are [M, K / 8], and the words [M, K / 32]");
    const u8* four = bytes.data();
    for (std::size_t i = 0, count = words.element_count(); i < count; ++i, four += 4)
      words.data()[i] = four[0] | u32(four[1]) << 8 | u32(four[2]) << 16 | u32(four[3]) << 24;
  }
  static void prepack_v2(const co_matrix<u8>& bytes, const co_matrix<u32>& words) {
    prepack(bytes, words);
  }
  static void prepack_v2_fp8_reorder(const co_matrix<u32>& from, const co_matrix<u32>& to) {
    co_sparse::prepack_v2_fp8_reorder(from, to);
  }
  static void prepack_v2_16bit_reorder(const co_matrix<u32>& from, const co_matrix<u32>& to) {
    co_sparse::prepack_v2_16bit_reorder(from, to);
  }

 private:
  // Places are sets of two among four bits.
  static u32 random_places(std::mt19937& generator) {
    constexpr u32 pairs[] = {0b0011, 0b0101, 0b0110, 0b1001, 0b1010, 0b1100};
    return pairs[generator() % 6];
  }

  // The first zeros make up for missing values.
  static u32 kept_places(const T* four) {
    u32 places = 0;
    for (int place = 0; place < 4; ++place) places |= u32(float(four[place]) != 0) << place;
    choreo_assert(__builtin_popcount(places) <= 2, "encode: more than two of four are not 0");
    while (__builtin_popcount(places) < 2) places |= places + 1;
    return places;
  }

  template <class Places, class Value>
  static void scatter(const co_matrix<T>& dense, Places next_places, Value next_value) {
    choreo_assert(dense.shape()[1] % 4 == 0, "a 2:4 sparse matrix has a multiple of 4 columns");
    for (T *four = dense.data(), *end = four + dense.element_count(); four != end; four += 4) {
      const u32 places = next_places();
      for (int place = 0; place < 4; ++place)
        four[place] = places >> place & 1 ? next_value() : T(0.0f);
    }
  }
};

template <class T, class Meta = u32>
using SparsePolicy = SparseHostPolicy<T, Meta>;
template <class T>
using SparsePolicyK16 = SparseHostPolicy<T, u32>;
template <class T>
using SparsePolicyK32 = SparseHostPolicy<T, u32>;
template <class T>
using SparsePolicyWGMMA = SparseHostPolicy<T, u8>;

}  // namespace choreo::detail::co_sparse
