// Copies a block of an operand to dense panels of the type that it is multiplied in.
#pragma once

#include "product_tables.h"
#include "product_vectors.h"

namespace choreo::detail::co_impl {

// The elements of a buffer at `origin[0] + outer[0][o] + inner[0][i]`, for all i, and o in a range.
// Those for which a condition fails count as 0, and may lie outside the buffer.
struct OperandBlock {
  const void* data;
  s64 count;
  int forms;
  const s64* origin;
  const Tables &outer, &inner;
  s64 first, end;

  s64 start(int form, s64 o) const { return origin[form] + outer[form].values[o]; }
  bool fails(int form, s64 o) const { return start(form, o) + inner[form].least < 0; }

  bool has_zeros() const {
    for (int form = 1; form < forms; ++form)
      for (s64 o = first; o < end; ++o)
        if (fails(form, o)) return true;
    return false;
  }

  // Whether the buffer has all of row `o`, and so many elements before and after it.
  bool can_read(s64 o, s64 before, s64 after) const {
    return start(0, o) + inner[0].least >= before && start(0, o) + inner[0].most + after < count;
  }
};

// Element (o, i) is at `i / width * pitch + o * width + i % width`, with o counted from the block's
// first. Packing may overrun a panel by a vector's worth of rows.
template <class Factor>
struct Panels {
  Factor* data;
  s64 width, pitch;
};

// The most elements in a row of a block.
constexpr int max_block_side = 1024;

template <class Factor, class T>
CHOREO_OUTLINE void pack_by_elements(const OperandBlock& block, const Panels<Factor>& panels,
                                     s64 o) {
  const Table& inner = block.inner[0];
  Factor* row = panels.data + (o - block.first) * panels.width;
  for (s64 i = 0, lane = 0; i < inner.size; ++i, ++lane) {
    if (lane == panels.width) lane = 0, row += panels.pitch;
    const s64 offset = block.start(0, o) + inner.values[i];
    const bool exists = u64(offset) < u64(block.count);
    row[lane] = exists ? converted<Factor>(static_cast<const T*>(block.data)[offset]) : 0;
  }
}

// Where a vector of a row comes from. If a run ends inside the vector, a later move replaces the
// lanes from `first_lane` on, so that every store is aligned.
struct VectorMove {
  s64 from;
  int to, first_lane;
};

template <bool EveryOther, class Factor, class T, int... Lanes>
CHOREO_INLINE void move_vectors(Factor* row, const T* src, const VectorMove* move,
                                const VectorMove* end, std::integer_sequence<int, Lanes...>) {
  using Index = std::make_signed_t<Word<sizeof(Factor)>>;
  constexpr int half = sizeof...(Lanes) / 2;
  for (Register<Factor> moved{}; move != end; ++move) {
    auto loaded = load_factors<Factor>(src + move->from);
    if constexpr (EveryOther) {
      const auto high = load_factors<Factor>(src + move->from + 2 * half);
      loaded = Register<Factor>{(Lanes < half ? loaded : high)[Lanes % half * 2]...};
    }
    moved = Register<Index>{Lanes...} < Index(move->first_lane) ? moved : loaded;
    store_vector(row + move->to, moved);
  }
}

template <class Factor, class T>
CHOREO_INLINE void pack_along_rows(const OperandBlock& block, const Panels<Factor>& panels) {
  constexpr int lanes = lanes_of<Factor>;
  const Table& inner = block.inner[0];
  const s64 step = inner.step == 2 ? 2 : 1;
  VectorMove moves[max_block_side], *end = moves;
  s64 before = 0;
  for (s64 i = 0, lane = 0, panel = 0, run = 0; i < inner.size;) {
    if (!run) run = inner.step == step ? inner.run(i) : 1;
    if (lane == panels.width) lane = 0, panel += panels.pitch;
    const s64 first_lane = lane & (lanes - 1), moved = lesser(run, lanes - first_lane);
    *end++ = {inner.values[i] - first_lane * step, int(panel + lane - first_lane), int(first_lane)};
    before = greater(before, inner.least - end[-1].from);
    i += moved, lane += moved, run -= moved;
  }
  s64 after = 0;
  for (const VectorMove* move = moves; move != end; ++move)
    after = greater(after, move->from + lanes * step - 1 - inner.most);
  Factor* row = panels.data;
  for (s64 o = block.first; o < block.end; ++o, row += panels.width) {
    const T* const src = static_cast<const T*>(block.data) + block.start(0, o);
    if (!block.can_read(o, before, after))
      pack_by_elements<Factor, T>(block, panels, o);
    else if (step == 2)
      move_vectors<true>(row, src, moves, end, std::make_integer_sequence<int, lanes>());
    else
      move_vectors<false>(row, src, moves, end, std::make_integer_sequence<int, lanes>());
  }
}

// For an operand whose elements are consecutive along `outer`: transposes squares in registers.
template <class Factor, class T>
CHOREO_INLINE void pack_across_rows(const OperandBlock& block, const Panels<Factor>& panels) {
  constexpr int lanes = lanes_of<Factor>;
  const Table &outer = block.outer[0], &inner = block.inner[0];
  const T* const data = static_cast<const T*>(block.data);
  Factor* panel = panels.data;
  for (s64 i = 0, lane = 0; i < inner.size; i += lanes, lane += lanes) {
    if (lane == panels.width) lane = 0, panel += panels.pitch;
    s64 offsets[lanes];
    for (int n = 0; n < lanes; ++n) offsets[n] = inner.values[lesser(i + n, inner.size - 1)];
    for (s64 o = block.first; o < block.end; o += lesser(outer.run(o), lanes)) {
      const s64 start = block.start(0, o);
      if (!block.can_read(o, 0, lanes - 1)) continue;
      alignas(vector_bytes) Factor square[lanes * lanes];
      CHOREO_UNROLL(16)
      for (int n = 0; n < lanes; ++n)
        store_vector(square + n * lanes, load_factors<Factor>(data + (start + offsets[n])));
      SquareBlock<sizeof(Factor), lanes>::transpose(
          reinterpret_cast<char*>(panel + (o - block.first) * panels.width + lane),
          panels.width * s64(sizeof(Factor)), reinterpret_cast<const char*>(square), vector_bytes);
    }
  }
  for (s64 o = block.first, rows; o < block.end; o += rows) {
    rows = lesser(lesser(outer.run(o), lanes), block.end - o);
    if (!block.can_read(o, 0, lanes - 1))
      for (s64 row = o; row < o + rows; ++row) pack_by_elements<Factor, T>(block, panels, row);
  }
}

// Zeroes the elements for which one condition fails. Most rows and vectors have none.
template <class Factor>
CHOREO_INLINE void zero_failures(const OperandBlock& block, const Panels<Factor>& panels,
                                 int form) {
  constexpr int lanes = lanes_of<Factor>;
  const Table& inner = block.inner[form];
  if (block.origin[form] + block.outer[form].least + inner.least >= 0) return;
  s64 failing[max_block_side], count = 0, lowest = block.start(form, block.first);
  for (s64 o = block.first; o < block.end; ++o) {
    failing[count] = o, count += block.fails(form, o);
    lowest = lesser(lowest, block.start(form, o));
  }
  Factor* panel = panels.data;
  for (s64 i = 0, lane = 0; i < inner.size && count; i += lanes, lane += lanes) {
    if (lane == panels.width) lane = 0, panel += panels.pitch;
    s64 values[lanes], least = inner.values[i];
    for (int n = 0; n < lanes; ++n)
      least = lesser(least, values[n] = inner.values[lesser(i + n, inner.size - 1)]);
    for (s64 each = 0; each < count && lowest + least < 0; ++each) {
      const s64 o = failing[each], bound = -block.start(form, o);
      Factor* const vector = panel + (o - block.first) * panels.width + lane;
      Factor kept[lanes];
      std::memcpy(kept, vector, sizeof kept);
      CHOREO_UNROLL(1)
      for (int n = 0; n < lanes; ++n) kept[n] = values[n] < bound ? 0 : kept[n];
      std::memcpy(vector, kept, sizeof kept);
    }
  }
}

// Zeroes the elements whose conditions fail, and the unused lanes of the last panel.
template <class Factor>
CHOREO_OUTLINE void pack_zeros(const OperandBlock& block, const Panels<Factor>& panels) {
  const s64 size = block.inner[0].size, width = panels.width, rows = block.end - block.first;
  for (int form = 1; form < block.forms; ++form) zero_failures(block, panels, form);
  if (const s64 used = size % width)
    for (s64 o = 0; o < rows; ++o)
      std::memset(panels.data + size / width * panels.pitch + o * width + used, 0,
                  size_t(width - used) * sizeof(Factor));
}

template <class Factor, class T>
CHOREO_OUTLINE void pack(const OperandBlock& block, const Panels<Factor>& panels) {
  const Table &outer = block.outer[0], &inner = block.inner[0];
  // A vector that is transposed costs about as much as four that are not.
  const s64 along = inner.step == 1 || inner.step == 2 ? lesser(inner.period, inner.size) : 1;
  const s64 across = outer.step == 1 ? lesser(outer.period, block.end - block.first) : 1;
  if (lesser(across, lanes_of<Factor>) > lesser(lanes_of<Factor> / 2, 4) * along)
    pack_across_rows<Factor, T>(block, panels);
  else
    pack_along_rows<Factor, T>(block, panels);
  pack_zeros(block, panels);
}

// Makes one row of each two, for `co_pairs`.
template <int Lanes = lanes_of<u32>>
CHOREO_OUTLINE void pair_rows(u32* panel, s64 rows, s64 width) {
  if (rows % 2) std::memset(panel + rows * width, 0, size_t(width) * sizeof(u32));
  for (const u32 *even = panel, *end = even + rows * width; even < end; even += width)
    for (const u32* odd = even + width; even < odd; even += Lanes, panel += Lanes) {
      const auto low = load_vector<u32, Lanes>(even), high = load_vector<u32, Lanes>(even + width);
      store_vector(panel, (low & 0xffff) | high << 16);
    }
}

// Makes one element of each two, so that rows are half as long.
inline void pair_neighbours(u32* elements, s64 count) {
  constexpr int lanes = lanes_of<u32>;
  for (s64 i = 0; i < count; i += lanes) {
    const auto halves = __builtin_convertvector(load_vector<u32>(elements + i), Vec<u16, lanes>);
    std::memcpy(elements + i / 2, &halves, sizeof halves);
  }
}

}  // namespace choreo::detail::co_impl
