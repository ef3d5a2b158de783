// Square blocks transposed in vector registers.
#pragma once

#include <utility>

#include "streaming.h"

#if defined(__has_builtin) && !defined(__CUDACC__)
#if __has_builtin(__builtin_shufflevector)
#define CHOREO_SHUFFLE 1
#endif
#endif

namespace choreo::detail::co_impl {

// The side of the largest block that fits in the registers.
template <size_t Bytes>
constexpr int widest_block = lesser(int(vector_bytes / Bytes), 16);

#ifdef CHOREO_SHUFFLE

template <size_t Bytes, int Side>
class SquareBlock {
 public:
  // Strides count bytes.
  static CHOREO_INLINE void transpose(char* dst, s64 dst_stride, const char* src, s64 src_stride) {
    Row rows[Side];
    CHOREO_UNROLL(16)
    for (int i = 0; i < Side; ++i) std::memcpy(&rows[i], src + i * src_stride, sizeof(Row));
    // Shuffles are cheapest inside 16-byte lanes: transpose those, then exchange whole lanes.
    interleave<1, lane, lane>(rows);
    interleave<lane, Side, Side / lane>(rows);
    CHOREO_UNROLL(16)
    for (int i = 0; i < Side; ++i) std::memcpy(dst + i * dst_stride, &rows[i], sizeof(Row));
  }

 private:
  typedef Word<Bytes> Row __attribute__((__vector_size__(Bytes * Side)));
  static constexpr int lane = lesser(int(16 / Bytes), Side);

  // Where an element comes from, when each span takes units from two rows in turn.
  static constexpr int origin(int place, int unit, int span, int upper) {
    const int turn = place % span / unit;
    return turn % 2 * Side + place / span * span + upper * span / 2 + turn / 2 * unit +
           place % unit;
  }

  template <int Unit, int Span, int... Places>
  static CHOREO_INLINE void zip(Row& low, Row& high, const Row& a, const Row& b,
                                std::integer_sequence<int, Places...>) {
    low = __builtin_shufflevector(a, b, origin(Places, Unit, Span, 0)...);
    high = __builtin_shufflevector(a, b, origin(Places, Unit, Span, 1)...);
  }

  // log2(n) perfect shuffles of n rows transpose them. Here n = Span / Unit, for rows Unit apart.
  template <int Unit, int Span, int Remaining>
  static CHOREO_INLINE void interleave(Row (&rows)[Side]) {
    if constexpr (Remaining > 1) {
      Row next[Side];
      CHOREO_UNROLL(8)
      for (int pair = 0; pair < Side / 2; ++pair) {
        const int group = pair / (Span / 2) * Span, within = pair % (Span / 2);
        const int to = group + within / Unit * 2 * Unit + within % Unit;
        zip<Unit, Span>(next[to], next[to + Unit], rows[group + within],
                        rows[group + within + Span / 2], std::make_integer_sequence<int, Side>());
      }
      CHOREO_UNROLL(16)
      for (int i = 0; i < Side; ++i) rows[i] = next[i];
      interleave<Unit, Span, Remaining / 2>(rows);
    }
  }
};

#else

template <size_t Bytes, int Side>
struct SquareBlock {
  static void transpose(char* dst, s64 dst_stride, const char* src, s64 src_stride) {
    for (int i = 0; i < Side; ++i)
      for (int j = 0; j < Side; ++j)
        std::memcpy(dst + i * dst_stride + j * Bytes, src + j * src_stride + i * Bytes, Bytes);
  }
};

#endif

}  // namespace choreo::detail::co_impl
