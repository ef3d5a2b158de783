// Copies by a team of threads. Neighbouring threads take neighbouring elements.
#pragma once

#include "tiled.cuh"

namespace choreo::detail {

// How a copy may move its data. A pointer that is not proved aligned is checked.
enum co_method : unsigned {
  co_elements = 0,
  co_vectors = 1,  // The last dimension is contiguous on both sides.
  co_squares = 2,  // It is so in the destination, and the one before it in the source.
  co_async = 4,
  co_check_source = 8,
  co_check_destination = 16,
};

// One dimension of a copy. Threads are dealt out over `most` indices and skip those past `size`,
// so that a ragged tile, whose `most` is a constant, needs no division at run time.
struct co_run {
  s64 size, dst_stride, src_stride, most = size;
};

namespace co_impl {

template <class T>
CHOREO_DEVICE void store_whole(T* dst, T value) {
  *dst = value;
}

// nvcc takes a `uint4` apart, and at times fails to make one store of the parts again.
CHOREO_DEVICE void store_whole(uint4* dst, uint4 value) {
  __extension__ using Whole = unsigned __int128;
  *reinterpret_cast<Whole*>(dst) = reinterpret<Whole>(value);
}

template <size_t Bytes>
using Packed = std::conditional_t<
    Bytes == 2, u16, std::conditional_t<Bytes == 4, u32, std::conditional_t<Bytes == 8, u64, uint4>>>;

struct Offsets {
  s64 dst = 0, src = 0;
  bool exists = true;

  CHOREO_DEVICE void step(const co_run& run, s64 index) {
    dst += index * run.dst_stride;
    src += index * run.src_stride;
    exists &= index < run.size;
  }
};

template <int R>
CHOREO_DEVICE u64 total_of(const co_run (&runs)[R]) {
  u64 total = 1;
  CHOREO_DEVICE_UNROLL()
  for (int d = 0; d < R; ++d) total *= u64(greater(runs[d].most, 0));
  return total;
}

// Where the element with a row-major number lies. With `Squares`, the last two dimensions are
// whole 8 x 8 squares. Eight neighbouring threads then take a diagonal of one, and so 8 different
// groups of banks on either side, while a warp takes 4 adjacent units of each row and column.
template <bool Squares, int R>
CHOREO_DEVICE Offsets offsets_of(u64 number, const co_run (&runs)[R]) {
  Offsets at;
  const unsigned column = unsigned(number) % 8, row = column ^ (unsigned(number) / 8 % 8);
  if constexpr (Squares) number /= 64;
  CHOREO_DEVICE_UNROLL()
  for (int d = R - 1; d >= 0; --d) {
    const bool in_square = Squares && d >= R - 2;
    const u64 count = u64(runs[d].most) / (in_square ? 8 : 1);
    const s64 index = s64(d ? number % count : number);
    if (d) number /= count;
    at.step(runs[d], in_square ? 8 * index + (d == R - 1 ? column : row) : index);
  }
  return at;
}

template <bool Async, class T>
CHOREO_DEVICE void move_unit(T* dst, const T* src) {
  if constexpr (Async && sizeof(T) >= 4)
    __pipeline_memcpy_async(dst, src, sizeof(T));
  else
    *dst = *src;
}

// Plain loops, which unroll, so that a small local buffer stays in registers.
template <int D, bool Async, class To, class From, int R>
CHOREO_DEVICE void move_alone(To dst, From src, const co_run (&runs)[R]) {
  if constexpr (D == R) {
    move_unit<Async>(&*dst, &*src);
  } else {
    for (s64 i = 0; i < runs[D].most; ++i)
      if (i < runs[D].size)
        move_alone<D + 1, Async>(dst + i * runs[D].dst_stride, src + i * runs[D].src_stride, runs);
  }
}

// A thread starts all the loads of a batch before it stores any, so their latencies overlap.
template <class Team, int Batch, bool Async, bool Squares, class To, class From, int R>
CHOREO_DEVICE void move_units(To dst, From src, const co_run (&runs)[R]) {
  if constexpr (Team::co_size == 1) {
    move_alone<0, Async>(dst, src, runs);
  } else {
    const u64 total = total_of(runs);
    CHOREO_DEVICE_UNROLL(1)
    for (u64 start = 0; start < total; start += Batch * co_size_of<Team>()) {
      [[maybe_unused]] Pointee<To> held[Batch];
      Offsets at[Batch];
      CHOREO_DEVICE_UNROLL()
      for (int k = 0; k < Batch; ++k) {
        const u64 number = start + k * co_size_of<Team>() + Team::co_rank();
        at[k] = offsets_of<Squares>(number, runs);
        at[k].exists &= number < total;
        if (at[k].exists)
          move_unit<Async>(Async ? &dst[at[k].dst] : &held[k], &src[at[k].src]);
      }
      CHOREO_DEVICE_UNROLL()
      for (int k = 0; k < Batch; ++k)
        if (!Async && at[k].exists) store_whole(&dst[at[k].dst], held[k]);
    }
  }
}

// Each thread loads a square of 16-byte rows, turns it in registers, and stores its columns.
template <class Team, class To, class From, int R>
CHOREO_DEVICE void turn_squares(To dst, From src, const co_run (&runs)[R], s64 dst_pitch,
                                s64 src_pitch) {
  using T = Pointee<To>;
  constexpr int each = sizeof(uint4) / sizeof(T);
  struct Row {
    T of[each];
  };
  const u64 total = total_of(runs);
  for (u64 number = Team::co_rank(); number < total; number += co_size_of<Team>()) {
    const Offsets at = offsets_of<true>(number, runs);
    if (!at.exists) continue;
    Row rows[each], column;
    CHOREO_DEVICE_UNROLL()
    for (int i = 0; i < each; ++i) {
      const uint4 loaded = *in_units<uint4>(src + (at.src + i * src_pitch));
      rows[i] = reinterpret<Row>(loaded);
    }
    CHOREO_DEVICE_UNROLL()
    for (int j = 0; j < each; ++j) {
      CHOREO_DEVICE_UNROLL()
      for (int i = 0; i < each; ++i) column.of[i] = rows[i].of[j];
      store_whole(&*in_units<uint4>(dst + (at.dst + j * dst_pitch)), reinterpret<uint4>(column));
    }
  }
}

// The same dimension in steps of `each` indices, with `most` a multiple of `multiple`.
CHOREO_DEVICE co_run coarsened(const co_run& run, s64 each, s64 multiple) {
  const s64 most = (run.most + each * multiple - 1) / (each * multiple) * multiple;
  return {run.size / each, run.dst_stride * each, run.src_stride * each, most};
}

}  // namespace co_impl

// Between memory and a thread's own array, which can stay in registers.
template <int Count, class T>
CHOREO_DEVICE void co_read_vector(T* own, const T* src) {
  using Vector = co_impl::Packed<Count * sizeof(T)>;
  *co_impl::in_units<Vector>(own) = *co_impl::in_units<Vector>(src);
}

template <int Count, class T>
CHOREO_DEVICE void co_write_vector(T* dst, const T* own) {
  using Vector = co_impl::Packed<Count * sizeof(T)>;
  co_impl::store_whole(co_impl::in_units<Vector>(dst), *co_impl::in_units<Vector>(own));
}

template <class Team, unsigned Method, class To, class From, class... Runs>
CHOREO_DEVICE void co_team_copy(To dst, From src, Runs... given) {
  using namespace co_impl;
  using T = Pointee<To>;
  constexpr int R = sizeof...(given);
  constexpr bool async = Method & co_async, squares = Method & co_squares;
  constexpr s64 each = sizeof(uint4) / sizeof(T);
  if constexpr (R == 0) {
    if (Team::co_rank() == 0) move_unit<async>(&*dst, &*src);
  } else {
    co_run runs[] = {given...};
    // A square of bytes would take 64 registers.
    if constexpr ((Method & co_vectors) || (squares && sizeof(T) > 1)) {
      s64 steps = runs[R - 1].size;
      if constexpr (squares)
        steps |= runs[R - 2].size | runs[R - 2].dst_stride | runs[R - 1].src_stride;
      CHOREO_DEVICE_UNROLL()
      for (int d = 0; d < R - 1 - squares; ++d) steps |= runs[d].dst_stride | runs[d].src_stride;
      if (steps % each == 0 && (!(Method & co_check_source) || is_aligned(src, sizeof(uint4))) &&
          (!(Method & co_check_destination) || is_aligned(dst, sizeof(uint4)))) {
        if constexpr (squares) {
          const s64 dst_pitch = runs[R - 2].dst_stride, src_pitch = runs[R - 1].src_stride;
          runs[R - 2] = coarsened(runs[R - 2], each, 8);
          runs[R - 1] = coarsened(runs[R - 1], each, 8);
          return turn_squares<Team>(dst, src, runs, dst_pitch, src_pitch);
        } else {
          co_run wide[] = {
              co_run{given.size, given.dst_stride / each, given.src_stride / each, given.most}...};
          wide[R - 1] = {runs[R - 1].size / each, 1, 1, runs[R - 1].most / each};
          return move_units<Team, 4, async, false>(in_units<uint4>(dst), in_units<uint4>(src),
                                                   wide);
        }
      }
    }
    if constexpr (squares) {
      runs[R - 2] = coarsened(runs[R - 2], 1, 8);
      runs[R - 1] = coarsened(runs[R - 1], 1, 8);
    }
    constexpr int batch = Method & (co_vectors | co_squares) ? 2 : 4;  // The rare path stays small.
    move_units<Team, batch, (async && sizeof(T) >= 4), squares>(dst, src, runs);
  }
}

}  // namespace choreo::detail
