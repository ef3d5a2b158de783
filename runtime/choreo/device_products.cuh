// Matrix products: operands in the tensor cores' layouts, mma.sync, and what surrounds wgmma.
//
// An operand has a row for each row of A or column of B, and K along its rows. One step of a
// product takes 32 bytes of K, from a tile of 16 rows of A or of 8 rows of B.
#pragma once

#include "fragments.cuh"

namespace choreo::detail {

namespace co_impl {

template <class T>
constexpr int step_depth = 32 / sizeof(T);

template <bool Transposes, int Count>
CHOREO_DEVICE void load_matrices(const void* row, u32 (&words)[Count]) {
#define CHOREO_LOAD(COUNT, TRANS, LIST, ...)                                     \
  if constexpr (Count == COUNT && Transposes == (sizeof TRANS > 1))              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x" #COUNT TRANS ".shared.b16 " LIST \
                 : __VA_ARGS__ : "r"(shared_address(row)) : "memory");
  CHOREO_LOAD(2, "", "{%0, %1}, [%2];", "=r"(words[0]), "=r"(words[1]))
  CHOREO_LOAD(2, ".trans", "{%0, %1}, [%2];", "=r"(words[0]), "=r"(words[1]))
  CHOREO_LOAD(4, "", "{%0, %1, %2, %3}, [%4];", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]),
              "=r"(words[3]))
  CHOREO_LOAD(4, ".trans", "{%0, %1, %2, %3}, [%4];", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]),
              "=r"(words[3]))
#undef CHOREO_LOAD
}

// Two 8-bit floats of a word, as a pair of f16.
template <class T>
CHOREO_DEVICE u32 widened(u32 word, int pair) {
  const auto both = reinterpret<Pair<T>>(u16(word >> 16 * pair));
  return reinterpret<u32>(Pair<f16>{f16(float(both.first)), f16(float(both.second))});
}

// sums[0..3] += one step of a 16 x 8 tile.
template <class A, class B, class Sum>
CHOREO_DEVICE void multiply_step(Sum* sums, const u32 (&a)[4], const u32 (&b)[2]) {
#define CHOREO_MMA(TYPE_A, TYPE_B, KIND, TEXT)                                                    \
  else if constexpr (std::is_same_v<A, TYPE_A> && std::is_same_v<B, TYPE_B>)                      \
    asm volatile("mma.sync.aligned." TEXT " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"        \
                 " {%0, %1, %2, %3};" : KIND(sums[0]), KIND(sums[1]), KIND(sums[2]), KIND(sums[3]) \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  if constexpr (std::is_same_v<A, double>) {
    CHOREO_DEVICE_UNROLL()
    for (int half = 0; half < 2; ++half)
      asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                   : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
                   : "d"(__hiloint2double(a[half + 2], a[half])), "d"(__hiloint2double(b[1], b[0])));
  }
  CHOREO_MMA(f16, f16, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
  CHOREO_MMA(bf16, bf16, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
  CHOREO_MMA(float, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
  CHOREO_MMA(s8, s8, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
  CHOREO_MMA(s8, u8, "+r", "m16n8k32.row.col.s32.s8.u8.s32")
  CHOREO_MMA(u8, s8, "+r", "m16n8k32.row.col.s32.u8.s8.s32")
  CHOREO_MMA(u8, u8, "+r", "m16n8k32.row.col.s32.u8.u8.s32")
  else {
    // 8-bit floats, as ptxas itself does them on sm_90. Both sides permute K alike.
    CHOREO_DEVICE_UNROLL()
    for (int half = 0; half < 2; ++half) {
      const u32 top = a[2 * half], bottom = a[2 * half + 1];
      multiply_step<f16, f16>(
          sums, {widened<A>(top, 0), widened<A>(bottom, 0), widened<A>(top, 1), widened<A>(bottom, 1)},
          {widened<B>(b[half], 0), widened<B>(b[half], 1)});
    }
  }
#undef CHOREO_MMA
}

}  // namespace co_impl

// For kernels with wgmma. ptxas makes a call of a 64-bit division, and if a lone producer thread
// calls it too, all callers count as diverged, so their descriptors leave the uniform registers.
CHOREO_DEVICE s64 co_inline_div(s64 a, s64 b) {
  if (u64(a | b) >> 32 == 0) return u32(a) / u32(b);
  const u64 divisor = b < 0 ? -u64(b) : b;
  u64 rest = a < 0 ? -u64(a) : a, quotient = 0;
  CHOREO_DEVICE_UNROLL(1)
  for (int bit = 63; bit >= 0; --bit)
    if (rest >> bit >= divisor) rest -= divisor << bit, quotient |= u64(1) << bit;
  return s64((a ^ b) < 0 ? -quotient : quotient);
}

CHOREO_DEVICE s64 co_inline_rem(s64 a, s64 b) { return s64(u64(a) - u64(co_inline_div(a, b)) * u64(b)); }

// An operand that is read from memory step by step.
template <co_moved How, class Matrix>
struct co_operand_view {
  using Element = typename Matrix::Element;
  static constexpr bool is_in_memory = true, gathers = How == co_by_elements;
  Matrix matrix;

  // A has four words, B two. A word is 4 bytes of a row; the later words lie 16 bytes along K.
  template <int Warps, int Words>
  CHOREO_DEVICE void read(int tile, int step, u32 (&words)[Words]) const {
    using namespace co_impl;
    constexpr int depth = step_depth<Element>, halves = Words / 2;
    const int top = Words == 4 ? first_row<Warps>(tile) : 8 * tile;
    if constexpr (How == co_by_matrices || How == co_by_transposed_matrices) {
      const int number = lane() / 8 % Words, line = lane() % 8;
      const int row = top + number % halves * 8, k = step * depth + number / halves * depth / 2;
      if constexpr (How == co_by_matrices)
        load_matrices<false>(&*matrix.at(row + line, k), words);
      else
        load_matrices<true>(&*matrix.at(row, k + line), words);
    } else {
      const int own = lane_here();
      CHOREO_DEVICE_UNROLL()
      for (int word = 0; word < Words; ++word)
        words[word] = gather(top + word % halves * 8 + own / 4, step * depth, word / halves, own % 4);
    }
  }

 private:
  CHOREO_DEVICE u32 gather(int row, int k, int side, int quarter) const {
    using namespace co_impl;
    if constexpr (sizeof(Element) == 8) {  // the two sides are the halves of one f64
      return u32(reinterpret<u64>(matrix.or_zero(row, k + quarter)) >> 32 * side);
    } else {
      constexpr int each = 4 / sizeof(Element);
      u32 word = 0;
      CHOREO_DEVICE_UNROLL()
      for (int n = 0; n < each; ++n) {
        const Element element = matrix.or_zero(row, k + (4 * side + quarter) * each + n);
        word |= u32(reinterpret<Word<sizeof(Element)>>(element)) << 32 / each * n;
      }
      return word;
    }
  }
};

template <co_moved How, class Matrix>
CHOREO_DEVICE co_operand_view<How, Matrix> co_operand_in(const Matrix& matrix) {
  return {matrix};
}

namespace co_impl {

// `Count` bits of a row of sparse metadata. Past its edge, they keep the first two of each four.
template <int Count, class Matrix>
CHOREO_DEVICE u32 position_bits(const Matrix& metadata, int row, int first) {
  constexpr int each = 8 * sizeof(typename Matrix::Element);
  u32 bits = 0;
  CHOREO_DEVICE_UNROLL()
  for (int n = 0; n < Count; n += each) {
    const int column = (first + n) / each;
    const u32 word = metadata.has(row, column) ? *metadata.at(row, column) : 0x44444444 >> (32 - each);
    bits |= word >> first % each << n;
  }
  return bits & u32((u64(1) << Count) - 1);
}

}  // namespace co_impl

// A 2:4 sparse matrix with its zeros put back, for mma.sync.
template <class Kept, class Metadata>
struct co_expanded {
  using Element = typename Kept::Element;
  Kept kept;
  Metadata metadata;

  CHOREO_DEVICE Element or_zero(int row, int column) const {
    const int group = column / 4, bits = co_impl::position_bits<4>(metadata, row, 4 * group);
    const bool is_first = bits % 4 == column % 4, is_second = bits / 4 == column % 4;
    return is_first || is_second ? kept.or_zero(row, 2 * group + !is_first) : Element(0.0f);
  }
};

template <class Kept, class Metadata>
CHOREO_DEVICE co_expanded<Kept, Metadata> co_expand(const Kept& kept, const Metadata& metadata) {
  return {kept, metadata};
}

// The metadata of a sparse wgmma, whose steps take `Depth` columns of A: 32, or 64 of one byte.
template <int Rows, int Steps, int Depth>
struct co_positions {
  u32 of[Rows / 64][Steps];

  template <co_moved, class Matrix>
  CHOREO_DEVICE void co_load(const Matrix& from) {
    using namespace co_impl;
    CHOREO_DEVICE_UNROLL()
    for (int n = 0; n < Rows / 64 * Steps; ++n) {
      const int row = first_row<4>(n / Steps) + lane() / 4, k = n % Steps * Depth, side = lane() % 2;
      u32& word = of[n / Steps][n % Steps];
      if constexpr (Depth == 32)
        word = position_bits<16>(from, row, k + 16 * side) |
               position_bits<16>(from, row + 8, k + 16 * side) << 16;
      else
        word = position_bits<32>(from, row + 8 * side, k + lane() % 4 / 2 * 32);
    }
  }
};

// An operand in registers: A with four `Words` to a step, or B with two. Every warp has all of B.
template <class T, int Rows, int K, int Warps, int Words>
struct co_operand {
  using Element = T;
  static constexpr bool is_in_memory = false, gathers = false;
  static constexpr int height = Words == 4 ? 16 * Warps : 8, tiles = (Rows + height - 1) / height;
  static constexpr int steps = (K + co_impl::step_depth<T> - 1) / co_impl::step_depth<T>;
  u32 of[tiles][steps][Words];

  template <co_moved How, class Pointer>
  CHOREO_DEVICE void co_load(const co_device_matrix<Pointer>& from) {
    CHOREO_DEVICE_UNROLL()
    for (int n = 0; n < tiles * steps; ++n)
      co_operand_in<How>(from).template read<Warps>(n / steps, n % steps, of[n / steps][n % steps]);
  }

  // Two tiles of 16-bit sums, side by side, are one step of A.
  template <class Sums>
  CHOREO_DEVICE void co_take(const Sums& from, s64 first_column) {
    using namespace co_impl;
    CHOREO_DEVICE_UNROLL()
    for (int n = 0; n < tiles * steps * 4; ++n) {
      const int tile = n / (steps * 4), word = n % (steps * 4), index = int(first_column) / 2 + 2 * word;
      of[tile][word / 4][word % 4] =
          reinterpret<u32>(pair_of<T>(from.of[tile][index], from.of[tile][index + 1]));
    }
  }

  template <int>
  CHOREO_DEVICE void read(int tile, int step, u32 (&words)[Words]) const {
    CHOREO_DEVICE_UNROLL()
    for (int word = 0; word < Words; ++word) words[word] = of[tile][step][word];
  }
};

template <int K, class Sums, class A, class B>
CHOREO_DEVICE void co_mma_sync(Sums& sums, const A& a, const B& b) {
  using Left = typename A::Element;
  // Copies of a step that gathers elements take minutes to compile, but registers need constants.
  constexpr bool loops = (A::gathers || B::gathers) && A::is_in_memory && B::is_in_memory;
  [[maybe_unused]] constexpr int copies = loops ? 1 : K;
  CHOREO_DEVICE_UNROLL(copies)
  for (int step = 0; step * co_impl::step_depth<Left> < K; ++step) {
    u32 left[Sums::tiles][4], right[2];
    CHOREO_DEVICE_UNROLL()
    for (int tile = 0; tile < Sums::tiles; ++tile) a.template read<Sums::warps>(tile, step, left[tile]);
    CHOREO_DEVICE_UNROLL()
    for (int across = 0; across < Sums::each / 4; ++across) {
      b.template read<Sums::warps>(across, step, right);
      CHOREO_DEVICE_UNROLL()
      for (int tile = 0; tile < Sums::tiles; ++tile)
        co_impl::multiply_step<Left, typename B::Element>(&sums.of[tile][4 * across], left[tile], right);
    }
  }
}

// wgmma

// No instruction: keeps nvcc from moving other uses of the registers across a fence or a wait.
CHOREO_DEVICE void co_pin(float& word) { asm volatile("" : "+f"(word)::"memory"); }
CHOREO_DEVICE void co_pin(s32& word) { asm volatile("" : "+r"(word)::"memory"); }
CHOREO_DEVICE void co_pin(u32& word) { asm volatile("" : "+r"(word)::"memory"); }
template <class Fragment>
CHOREO_DEVICE auto co_pin(Fragment& fragment) -> decltype(void(fragment.of));
template <class T, int Count>
CHOREO_DEVICE void co_pin(T (&parts)[Count]) {
  CHOREO_DEVICE_UNROLL()
  for (int k = 0; k < Count; ++k) co_pin(parts[k]);
}
template <class Fragment>
CHOREO_DEVICE auto co_pin(Fragment& fragment) -> decltype(void(fragment.of)) {
  co_pin(fragment.of);
}

// An operand that wgmma reads from shared memory. Unless `AlongK`, the buffer's rows run across K.
template <bool AlongK, class Tile>
struct co_described {
  using Element = co_impl::Pointee<Tile>;
  Tile tile;
  s64 pitch;

  CHOREO_DEVICE u64 step(int first_row, int number) const {
    constexpr u64 width = Tile::co_width, panels = Tile::co_panel_bytes / 16, octets = width / 2;
    constexpr u64 mode = width == 128 ? 1 : width == 64 ? 2 : width == 32 ? 3 : 0;
    constexpr bool swapped = !AlongK && width == 16;
    constexpr u64 leading = (swapped ? octets : panels) % 0x4000, stride = swapped ? panels : octets;
    const int k = number * co_impl::step_depth<Element>;
    const Tile first = tile + (AlongK ? first_row * pitch + k : k * pitch + first_row);
    const u32 start = (co_impl::shared_address(tile.start) & 0x3ffff) >> 4 | u32(leading << 16);
    return (start + first.co_unswizzled() / 16) | stride << 32 | mode << 62;
  }
};

template <bool AlongK, class Tile>
CHOREO_DEVICE co_described<AlongK, Tile> co_describe(Tile tile, s64 pitch) {
  return {tile, pitch};
}

// Starts the product, as one group. Each of the `Pieces` is a wgmma that takes the next columns.
// A sparse product has `positions`, and takes two steps of B for each of A.
template <int K, bool Adds, class... Pieces, class Sums, class A, class B, class... Positions>
CHOREO_DEVICE void co_wgmma(Sums& sums, A&& a, const B& b, Positions&... positions) {
  constexpr bool takes_registers = (Pieces::takes_registers && ...);
  constexpr int stride = 1 + sizeof...(positions);
  co_pin(sums);
  (co_pin(positions), ...);
  if constexpr (takes_registers) co_pin(a);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  CHOREO_DEVICE_UNROLL()
  for (int step = 0; step * stride * co_impl::step_depth<typename B::Element> < K; ++step) {
    CHOREO_DEVICE_UNROLL()
    for (int tile = 0; tile < Sums::tiles; ++tile) {
      const auto issue = [&](const auto& left, auto... metadata) {
        int column = 0;
        ((Pieces::run(Adds || step > 0, sums.of[tile] + column / 2, left,
                      b.step(column, step * stride), metadata...),
          column += Pieces::columns),
         ...);
      };
      if constexpr (takes_registers)
        issue(a.of[tile][step], positions.of[tile][step]...);
      else
        issue(a.step(64 * tile, step), positions.of[tile][step]...);
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until all but the newest `Pending` products are complete. Those use the `fragments`.
template <int Pending, class... Fragments>
CHOREO_DEVICE void co_drain(Fragments&... fragments) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  (co_pin(fragments), ...);
}

// A warpgroup gives registers to the block's pool, or waits until it can take them.
template <bool Grows, int Count>
CHOREO_DEVICE void co_set_registers() {
  if constexpr (Grows)
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
  else
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace choreo::detail
