// Short rows of conversions and look-ups, in the vector instructions that compilers do not choose.
#pragma once

#include "narrow_floats.h"
#include "streaming.h"

#if defined(__AVX2__) && defined(__F16C__) && !defined(CHOREO_ASAN)
#define CHOREO_X86_LANES 1
#endif

namespace choreo::detail {
namespace co_impl {

#ifdef CHOREO_X86_LANES

constexpr int word_lanes = vector_bytes / 4;
typedef u32 WordLanes __attribute__((__vector_size__(vector_bytes)));
typedef float FloatLanes __attribute__((__vector_size__(vector_bytes)));
typedef u16 HalfLanes __attribute__((__vector_size__(vector_bytes / 2)));

// Without AVX512VL, the narrower vectors cannot use the upper registers.
#if defined(__AVX512F__) && defined(__AVX512VL__)
#define CHOREO_VECTOR "v"
#else
#define CHOREO_VECTOR "x"
#endif

template <class Vector>
CHOREO_INLINE Vector read_lanes(const void* from) {
  Vector value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Vector>
CHOREO_INLINE void write_lanes(void* to, Vector value) {
  std::memcpy(to, &value, sizeof value);
}

// `word_lanes` elements, each extended to 32 bits.
template <class T>
CHOREO_INLINE WordLanes load_words(const T* from) {
  if constexpr (sizeof(T) == 4) {
    return read_lanes<WordLanes>(from);
  } else {
    const auto& elements = *reinterpret_cast<const char(*)[word_lanes * sizeof(T)]>(from);
    WordLanes words;
    if constexpr (std::is_same_v<T, u8>)
      asm("vpmovzxbd %1, %0" : "=" CHOREO_VECTOR(words) : "m"(elements));
    else if constexpr (std::is_same_v<T, s8>)
      asm("vpmovsxbd %1, %0" : "=" CHOREO_VECTOR(words) : "m"(elements));
    else if constexpr (std::is_same_v<T, s16>)
      asm("vpmovsxwd %1, %0" : "=" CHOREO_VECTOR(words) : "m"(elements));
    else
      asm("vpmovzxwd %1, %0" : "=" CHOREO_VECTOR(words) : "m"(elements));
    return words;
  }
}

// Each converts one vector, and says whether it could.
CHOREO_INLINE bool convert_vector(float* dst, const f16* src) {
  FloatLanes wide;
  asm("vcvtph2ps %1, %0" : "=" CHOREO_VECTOR(wide) : CHOREO_VECTOR(read_lanes<HalfLanes>(src)));
  return write_lanes(dst, wide), true;
}

CHOREO_INLINE bool convert_vector(f16* dst, const float* src) {
  HalfLanes narrow;
  asm("vcvtps2ph $0, %1, %0" : "=" CHOREO_VECTOR(narrow) : CHOREO_VECTOR(read_lanes<FloatLanes>(src)));
  return write_lanes(dst, narrow), true;
}

CHOREO_INLINE bool convert_vector(float* dst, const bf16* src) {
  return write_lanes(dst, FloatLanes(load_words(src) << 16)), true;
}

CHOREO_INLINE bool convert_vector(bf16* dst, const float* src) {
  const FloatLanes wide = read_lanes<FloatLanes>(src);
#if defined(__AVX512BF16__) && defined(__AVX512DQ__)
  // The instruction flushes subnormal numbers to zero.
  u16 subnormal;
  asm("vfpclassps $0x20, %1, %0" : "=k"(subnormal) : "v"(wide));
  if (!CHOREO_LIKELY(!subnormal)) return false;
  HalfLanes narrow;
  asm("vcvtneps2bf16 %1, %0" : "=" CHOREO_VECTOR(narrow) : "v"(wide));
#else
  const WordLanes bits = WordLanes(wide), upper = bits >> 16;
  const WordLanes rounded = wide == wide ? (bits + 0x7fff + (upper & 1)) >> 16 : upper | 0x40;
#ifdef __AVX512F__
  const HalfLanes narrow = __builtin_convertvector(rounded, HalfLanes);
#else
  HalfLanes narrow;
  asm("vextracti128 $1, %1, %0; vpackusdw %0, %x1, %0" : "=&x"(narrow) : "x"(rounded));
#endif
#endif
  return write_lanes(dst, narrow), true;
}

// Whether no lane has any of these bits.
CHOREO_INLINE bool none_have(WordLanes words, u32 bits) {
  const WordLanes mask = WordLanes{} + bits;
  bool none;
#ifdef __AVX512F__
  u16 lanes;
  asm("vptestmd %2, %1, %0" : "=k"(lanes) : "v"(words), "v"(mask));
  none = !lanes;
#else
  asm("vptest %2, %1" : "=@ccz"(none) : "x"(words), "x"(mask));
#endif
  return none;
}

#ifdef __AVX512VBMI__
template <class T>
constexpr int window_size = sizeof(T) == 1 ? 2 * vector_bytes : 2 * word_lanes;
#else
template <class T>
constexpr int window_size = 2 * word_lanes;
#endif

// Lane i takes element places[i] of a window.
template <class T>
CHOREO_INLINE WordLanes shuffled(const T* first, WordLanes places) {
  if constexpr (window_size<T> > 2 * word_lanes) {
    typedef s32 Signed __attribute__((__vector_size__(vector_bytes)));
    asm("vpermi2b %2, %1, %0"
        : "+v"(places)
        : "v"(read_lanes<WordLanes>(first)), "v"(read_lanes<WordLanes>(first + vector_bytes)));
    return std::is_signed_v<T> ? WordLanes(Signed(places << 24) >> 24) : places & 0xff;
  } else {
    WordLanes low = load_words(first), high = load_words(first + word_lanes);
#ifdef __AVX512F__
    asm("vpermi2d %2, %1, %0" : "+v"(places) : "v"(low), "v"(high));
    return places;
#else
    asm("vpermd %0, %1, %0" : "+x"(low) : "x"(places));
    asm("vpermd %0, %1, %0" : "+x"(high) : "x"(places));
    asm("vblendvps %2, %1, %0, %0" : "+x"(low) : "x"(high), "x"(places << 28));
    return low;
#endif
  }
}

// Each four lanes take bytes from a window of their own, which starts at the first one's index.
// That reaches several times as far as `shuffled`. Returns whether it was far enough.
template <int Scale, class To, class From>
CHOREO_INLINE bool shuffle_bytes(To* dst, const From* src, s64 total, s64 offset,
                                 const s32* indices) {
  typedef u32 Half __attribute__((__vector_size__(16)));
  typedef u32 Words __attribute__((__vector_size__(32)));
  typedef s32 Signed __attribute__((__vector_size__(32)));
  const Words all = read_lanes<Words>(indices), far = Words{} + ~u32(31);
  Words firsts, low, high;
  asm("vpshufd $0, %1, %0" : "=x"(firsts) : "x"(all));
  const Words steps = all - firsts, places = steps * Scale;
  const s64 first = offset + Scale * s64(indices[0]), fifth = offset + Scale * s64(indices[4]);
  bool are_near;
  asm("vptest %2, %1" : "=@ccz"(are_near) : "x"(steps | places), "x"(far));
  if (!CHOREO_LIKELY(are_near && Scale < 32 && greater(first, fifth) + 32 <= total)) return false;
  const auto take = [&](Words& bytes, int from) CHOREO_INLINE_LAMBDA {
    asm("vinserti128 $1, %2, %t1, %0; vpshufb %3, %0, %0"
        : "=&x"(bytes)
        : "x"(read_lanes<Half>(src + first + from)), "xm"(read_lanes<Half>(src + fifth + from)),
          "x"(places));
  };
  take(low, 0), take(high, 16);
  asm("vblendvps %2, %1, %0, %0" : "+x"(low) : "x"(high), "x"(places << 27));
  write_lanes(dst, std::is_signed_v<From> ? Words(Signed(low << 24) >> 24) : low & 0xff);
  return true;
}

#undef CHOREO_VECTOR
#endif

template <class To, class From>
CHOREO_OUTLINE void convert_elements(To* dst, const From* src, s64 count) {
  for (s64 i = 0; i < count; ++i) dst[i] = To(src[i]);
}

}  // namespace co_impl

// Between f32 and a 16-bit float. A NaN stays one, but its payload depends on the processor.
template <class To, class From>
CHOREO_INLINE void co_convert(To* dst, const From* src, s64 count) {
  using namespace co_impl;
#ifdef CHOREO_X86_LANES
  const auto convert = [&](s64 at) CHOREO_INLINE_LAMBDA {
    if (convert_vector(dst + at, src + at)) return;
    From rare[word_lanes];  // A copy, so that `src` can stay in registers.
    std::memcpy(static_cast<void*>(rare), src + at, sizeof rare);
    convert_elements(dst + at, rare, word_lanes);
  };
  if (count < word_lanes) return convert_elements(dst, src, count);
  CHOREO_UNROLL(4)
  for (s64 at = 0; at < count; at += word_lanes) convert(lesser(at, count - word_lanes));
#else
  for (s64 i = 0; i < count; ++i) dst[i] = To(src[i]);
#endif
}

// dst[i] = src[offset + Scale * indices[i]], where `src` has `total` elements. Where the indices of
// a vector lie a little after its first, one shuffle replaces a load for each.
template <int Scale, class To, class From>
CHOREO_INLINE void co_gather(To* dst, const From* src, [[maybe_unused]] s64 total, s64 offset,
                             const s32* indices, s64 count) {
  using namespace co_impl;
  static_assert(sizeof(To) == 4);
  s64 at = 0;
#ifdef CHOREO_X86_LANES
  // Bytes have a second way, so the first is tried only if neighbouring pixels would fit.
  constexpr bool may_fit = Scale * (sizeof(From) == 1 ? word_lanes : 1) < window_size<From>;
  for (; at + word_lanes <= count; at += word_lanes) {
    const s64 first = offset + Scale * s64(indices[at]);
    const WordLanes steps = read_lanes<WordLanes>(indices + at) - u32(indices[at]), places = steps * Scale;
    // Testing the steps too rules out a product that wraps.
    if (CHOREO_LIKELY(may_fit && none_have(steps | places, ~u32(window_size<From> - 1)) &&
                      first + window_size<From> <= total)) {
      write_lanes(dst + at, shuffled(src + first, places));
      continue;
    }
    for (s64 eight = at; eight < at + word_lanes; eight += 8) {
      if constexpr (sizeof(From) == 1)
        if (shuffle_bytes<Scale>(dst + eight, src, total, offset, indices + eight)) continue;
      CHOREO_UNROLL(1)
      for (s64 i = eight; i < eight + 8; ++i) dst[i] = src[offset + Scale * s64(indices[i])];
    }
  }
#endif
  for (; at < count; ++at) dst[at] = src[offset + Scale * s64(indices[at])];
}

}  // namespace choreo::detail
