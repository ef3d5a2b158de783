// Element types, function attributes and loop hints.
#pragma once

#include "library.h"

#ifdef __CUDACC__
#define CHOREO_ANYWHERE __host__ __device__
#else
#define CHOREO_ANYWHERE
#endif

// Forced inlining only bloats a build that does not optimise.
#ifdef __OPTIMIZE__
#define CHOREO_INLINE inline __attribute__((__always_inline__))
#define CHOREO_INLINE_LAMBDA __attribute__((__always_inline__))
#else
#define CHOREO_INLINE inline
#define CHOREO_INLINE_LAMBDA
#endif
#define CHOREO_SCALAR CHOREO_ANYWHERE CHOREO_INLINE
#ifdef __CUDACC__  // where __noinline__ is a macro
#define CHOREO_OUTLINE inline __attribute__((noinline))
#else
#define CHOREO_OUTLINE inline __attribute__((__noinline__))
#endif
#define CHOREO_COLD CHOREO_OUTLINE __attribute__((__cold__))
#define CHOREO_LIKELY(condition) __builtin_expect(!!(condition), 1)

#if defined(__SANITIZE_ADDRESS__)
#define CHOREO_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define CHOREO_ASAN 1
#endif
#endif

// Hints for the `for` on the next line. g++ warns when sanitizer checks displace a hint, and
// clang++ when it cannot follow one.
#define CHOREO_PRAGMA(_text) _Pragma(#_text)
#if defined(__CUDACC__) || defined(CHOREO_ASAN) || !defined(__OPTIMIZE__)
#define CHOREO_INDEPENDENT
#define CHOREO_UNROLL(times)
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define CHOREO_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define CHOREO_UNROLL(times) CHOREO_PRAGMA(unroll times)
#else
#define CHOREO_INDEPENDENT _Pragma("GCC ivdep")
#define CHOREO_UNROLL(times) CHOREO_PRAGMA(GCC unroll times)
#endif

// Names an instance of a Choreo template, so that the translation builds it.
#define CHOREO_INSTANCE(...) static_assert(true)

// The tokens that a macro expands to, as a string.
#define CHOREO_SPELLED(...) #__VA_ARGS__
#define CHOREO_EXPANDED(...) CHOREO_SPELLED(__VA_ARGS__)

namespace choreo {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;
using f32 = float;
using f64 = double;

namespace detail {

// Generated code opens `detail`, so every name there starts with `co_`. The rest is in `co_impl`.
namespace co_impl {

using std::size_t;

constexpr int max_rank = 8;

template <class T>
struct Identity {
  using type = T;
};
template <class T>
using NonDeduced = typename Identity<T>::type;

// The unsigned integer of a given size in bytes.
template <size_t Bytes>
using Word = std::conditional_t<
    Bytes == 1, u8, std::conditional_t<Bytes == 2, u16, std::conditional_t<Bytes == 4, u32, u64>>>;

template <class To, class From>
CHOREO_SCALAR To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#ifdef CHOREO_FREESTANDING  // where memcpy would be a call
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
#else
  memcpy(static_cast<void*>(&to), &from, sizeof to);
#endif
  return to;
}
CHOREO_SCALAR u32 bits_of(float x) { return reinterpret<u32>(x); }
CHOREO_SCALAR float float_of(u32 bits) { return reinterpret<float>(bits); }

template <class T>
CHOREO_SCALAR constexpr T lesser(T a, NonDeduced<T> b) {
  return b < a ? b : a;
}
template <class T>
CHOREO_SCALAR constexpr T greater(T a, NonDeduced<T> b) {
  return a < b ? b : a;
}

}  // namespace co_impl

// Whether two expansions are the same but for the spaces between their tokens.
constexpr bool co_same_tokens(const char* a, const char* b) {
  for (;; ++a, ++b) {
    while (*a == ' ') ++a;
    while (*b == ' ') ++b;
    if (*a != *b || !*a) return *a == *b;
  }
}

// One dimension of a copy, and one of a single view. Strides count elements.
struct co_dim {
  s64 size, dst_stride, src_stride;
};
struct co_axis {
  s64 size, stride;
};

// One dimension of a view, with the part [low, low + count) that is to be left alone.
struct co_border {
  s64 size, stride, low, count;
};

template <int Bytes>
CHOREO_SCALAR bool co_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % Bytes == 0;
}

}  // namespace detail
}  // namespace choreo
