// Matrices that the threads of a warp or warpgroup hold in registers, and their loads and stores.
#pragma once

#include "narrow_floats.h"
#include "tiled.cuh"

namespace choreo::detail {

// A matrix in memory. Elements from `rows` and `columns` on read as zeros, and are not written.
template <class Pointer>
struct co_device_matrix {
  using Element = co_impl::Pointee<Pointer>;
  Pointer data;
  s64 row_stride, column_stride;
  int rows, columns;

  CHOREO_DEVICE bool has(int row, int column) const { return row < rows && column < columns; }
  CHOREO_DEVICE Pointer at(int row, int column) const {
    return data + (row * row_stride + column * column_stride);
  }
  CHOREO_DEVICE Element or_zero(int row, int column) const {
    return has(row, column) ? *at(row, column) : Element(0.0f);
  }
};

template <class Pointer>
CHOREO_DEVICE co_device_matrix<Pointer> co_matrix_at(Pointer data, s64 row_stride, s64 column_stride, s64 rows,
                                              s64 columns) {
  // Neither is above the matrix's extent, but a mask may be any negative number.
  return {data, row_stride, column_stride, rows < 0 ? 0 : int(rows), columns < 0 ? 0 : int(columns)};
}

// How a matrix moves. ldmatrix and stmatrix need whole, aligned tiles of shared memory.
enum co_moved { co_by_elements, co_by_pairs, co_by_vectors, co_by_matrices, co_by_transposed_matrices };

namespace co_impl {

CHOREO_DEVICE int lane() { return threadIdx.x % 32; }

// The same, but nvcc cannot hoist what is computed from it. Hundreds of addresses would spill.
CHOREO_DEVICE int lane_here() {
  int number = lane();
  asm volatile("" : "+r"(number));
  __builtin_assume(0 <= number && number < 32);
  return number;
}

// The warps of a group take turns at the tiles of 16 rows.
template <int Warps>
CHOREO_DEVICE int first_row(int tile) {
  return 16 * (tile * Warps + int(threadIdx.x / 32 % Warps));
}

template <class To, class From>
CHOREO_DEVICE To element_as(From value) {
  if constexpr (std::is_same_v<To, From>)
    return value;
  else
    return To(Computed<From>(value));
}

template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T first, second;
};

template <class To, class From>
CHOREO_DEVICE Pair<To> pair_of(From first, From second) {
  if constexpr (std::is_same_v<To, f16> && std::is_same_v<From, float>)
    return reinterpret<Pair<To>>(__floats2half2_rn(first, second));
  else if constexpr (std::is_same_v<To, bf16> && std::is_same_v<From, float>)
    return reinterpret<Pair<To>>(__floats2bfloat162_rn(first, second));
  else
    return {element_as<To>(first), element_as<To>(second)};
}

template <bool Transposes, int Count>
CHOREO_DEVICE void store_matrices(const void* row, const u32 (&words)[Count]) {
#define CHOREO_STORE(COUNT, TRANS, LIST, ...)                                          \
  if constexpr (Count == COUNT && Transposes == (sizeof TRANS > 1))                    \
    asm volatile("stmatrix.sync.aligned.m8n8.x" #COUNT TRANS ".shared.b16 [%0], " LIST \
                 ::"r"(shared_address(row)), __VA_ARGS__ : "memory");
  CHOREO_STORE(2, "", "{%1, %2};", "r"(words[0]), "r"(words[1]))
  CHOREO_STORE(2, ".trans", "{%1, %2};", "r"(words[0]), "r"(words[1]))
  CHOREO_STORE(4, "", "{%1, %2, %3, %4};", "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]))
  CHOREO_STORE(4, ".trans", "{%1, %2, %3, %4};", "r"(words[0]), "r"(words[1]), "r"(words[2]),
               "r"(words[3]))
#undef CHOREO_STORE
}

// Transposes the 2 x 2 words of the two lanes whose numbers differ in `bit`.
CHOREO_DEVICE void trade(u32& first, u32& second, int lane, int bit) {
  const u32 received = __shfl_xor_sync(~0u, lane & bit ? first : second, bit);
  first = lane & bit ? received : first;
  second = lane & bit ? second : received;
}

// Integers wrap.
template <char Operator, class T>
CHOREO_DEVICE T wrapping(T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, u64, T>;
  if constexpr (Operator == '+') return T(Wide(a) + Wide(b));
  else if constexpr (Operator == '-') return T(Wide(a) - Wide(b));
  else if constexpr (Operator == '*') return T(Wide(a) * Wide(b));
  else if constexpr (std::is_integral_v<T> && sizeof(T) < 8) return T(s64(a) / b);
  else return a / b;
}

}  // namespace co_impl

// One element of a matrix of sums: where this thread keeps it, and where it is in the matrix.
struct co_cell {
  int tile, index, co_row, co_column;

  template <int Warps>
  static CHOREO_DEVICE co_cell of(int tile, int index, int lane = co_impl::lane()) {
    return {tile, index, co_impl::first_row<Warps>(tile) + lane / 4 + index / 2 % 2 * 8,
            index / 4 * 8 + lane % 4 * 2 + index % 2};
  }
};

// A `Fragment` numbers this thread's cells up to `co_count`. Some may lie past its edge.
template <class Fragment, class T>
struct co_elementwise {
  template <char Operator, class Value>
  CHOREO_DEVICE void co_update(Value value) {
    CHOREO_DEVICE_UNROLL()
    for (int n = 0; n < Fragment::co_count; ++n) {
      T& element = static_cast<Fragment*>(this)->co_at(Fragment::co_nth(n));
      element = co_impl::wrapping<Operator>(element, T(value));
    }
  }
};

// The layout of the tensor cores' sums: of each 16 x 8 tile, a lane has two neighbours in one row,
// and the same two eight rows down.
template <class T, int M, int N, int Warps>
struct co_sums : co_elementwise<co_sums<T, M, N, Warps>, T> {
  static constexpr int tiles = (M + 16 * Warps - 1) / (16 * Warps), each = (N + 7) / 8 * 4;
  static constexpr int warps = Warps, co_count = tiles * each;
  T of[tiles][each];

  static CHOREO_DEVICE co_cell co_nth(int n) { return co_cell::of<Warps>(n / each, n % each); }
  static CHOREO_DEVICE bool co_has(co_cell cell) {
    return (M % (16 * Warps) == 0 || cell.co_row < M) && (N % 8 == 0 || cell.co_column < N);
  }
  CHOREO_DEVICE T& co_at(co_cell cell) { return of[cell.tile][cell.index]; }

  // Calls `visit(tile, index, row, column)` for every `Step`th element of this thread.
  template <int Step = 1, class Visit>
  static CHOREO_DEVICE void for_each(Visit visit) {
    const int lane = co_impl::lane_here();
    CHOREO_DEVICE_UNROLL()
    for (int tile = 0; tile < tiles; ++tile) {
      CHOREO_DEVICE_UNROLL()
      for (int index = 0; index < each; index += Step) {
        const co_cell cell = co_cell::of<Warps>(tile, index, lane);
        visit(tile, index, cell.co_row, cell.co_column);
      }
    }
  }

  template <co_moved, class Pointer>
  CHOREO_DEVICE void co_load(const co_device_matrix<Pointer>& from) {
    for_each([&](int tile, int index, int row, int column) {
      of[tile][index] = co_impl::element_as<T>(from.or_zero(row, column));
    });
  }

  template <co_moved How, class Pointer>
  CHOREO_DEVICE void co_store(const co_device_matrix<Pointer>& to) const {
    using namespace co_impl;
    using Element = Pointee<Pointer>;
    if constexpr (How == co_by_matrices || How == co_by_transposed_matrices) {
      for_each<8>([&](int tile, int index, int, int) {
        if (index + 8 <= each)
          store_tiles<How == co_by_transposed_matrices, 4>(to, tile, index);
        else
          store_tiles<How == co_by_transposed_matrices, 2>(to, tile, index);
      });
    } else if (How == co_by_vectors && is_aligned(to.data, sizeof(uint4)) &&
               (to.row_stride | to.columns) % 8 == 0) {
      if constexpr (How == co_by_vectors)
        for_each<2>([&](int tile, int index, int row, int column) {
          if (index % 16 < 4) store_vector(to, tile, index, row, column);
        });
    } else if (How != co_by_elements && is_aligned(to.data, sizeof(Pair<Element>)) &&
               (to.row_stride | to.columns) % 2 == 0) {
      for_each<2>([&](int tile, int index, int row, int column) {
        if (to.has(row, column))
          *in_units<Pair<Element>>(to.at(row, column)) =
              pair_of<Element>(of[tile][index], of[tile][index + 1]);
      });
    } else {
      for_each([&](int tile, int index, int row, int column) {
        if (to.has(row, column)) *to.at(row, column) = element_as<Element>(of[tile][index]);
      });
    }
  }

 private:
  // The four lanes that have 32 columns of a row trade pairs, until each has eight neighbours.
  template <class Pointer>
  CHOREO_DEVICE void store_vector(const co_device_matrix<Pointer>& to, int tile, int index, int row,
                                  int column) const {
    using namespace co_impl;
    const int quarter = column % 8 / 2;
    u32 words[4];
    CHOREO_DEVICE_UNROLL()
    for (int k = 0; k < 4; ++k)
      words[k] = reinterpret<u32>(
          pair_of<Pointee<Pointer>>(of[tile][index + 4 * k], of[tile][index + 4 * k + 1]));
    trade(words[0], words[1], quarter, 1), trade(words[2], words[3], quarter, 1);
    trade(words[0], words[2], quarter, 2), trade(words[1], words[3], quarter, 2);
    column += 6 * quarter;
    // nvcc would split some plain stores of a uint4, to share code with the narrower paths.
    if (to.has(row, column))
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                   ::"l"(__cvta_generic_to_global(to.at(row, column))), "r"(words[0]), "r"(words[1]),
                   "r"(words[2]), "r"(words[3]) : "memory");
  }

  template <bool Transposes, int Count, class Pointer>
  CHOREO_DEVICE void store_tiles(const co_device_matrix<Pointer>& to, int tile, int index) const {
    using namespace co_impl;
    u32 words[Count];
    CHOREO_DEVICE_UNROLL()
    for (int k = 0; k < Count; ++k)
      words[k] = reinterpret<u32>(
          pair_of<Pointee<Pointer>>(of[tile][index + 2 * k], of[tile][index + 2 * k + 1]));
    const int matrix = lane() / 8 % Count, line = lane() % 8;
    const int top = first_row<Warps>(tile) + matrix % 2 * 8, left = index * 2 + matrix / 2 * 8;
    store_matrices<Transposes>(&*(Transposes ? to.at(top, left + line) : to.at(top + line, left)), words);
  }
};

// One fragment, or an array of them.
template <class Fragment, class Value>
CHOREO_DEVICE void co_fill_fragment(Fragment& fragment, Value value) {
  if constexpr (std::is_array_v<Fragment>) {
    CHOREO_DEVICE_UNROLL()
    for (auto& part : fragment) co_fill_fragment(part, value);
  } else if constexpr (std::is_constructible_v<Fragment, float>) {
    fragment = co_impl::element_as<Fragment>(value);
  } else {
    co_fill_fragment(fragment.of, value);
  }
}

}  // namespace choreo::detail
