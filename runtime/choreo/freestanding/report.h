// Failed checks, warnings and `print` without a C library: the text goes to the driver's hooks.
#pragma once

#include "../../choreo_dma.h"
#include "../narrow_floats.h"

namespace choreo {
namespace detail {

struct co_once {
  bool done = false;
};

namespace co_impl {

// A message for choreo_fail, cut off where the room ends.
struct Failure {
  char text[256];
  size_t length = 0;

  void put(const char* piece, size_t count) {
    for (size_t n = 0; n < count && length + 1 < sizeof text; ++n) text[length++] = piece[n];
  }
};

struct Output {
  void put(const char* piece, size_t count) { choreo_write(piece, count); }
};

// A natural number in base 10, lowest digit first.
template <int Room>
struct Digits {
  char digits[Room];
  int count = 0;

  explicit Digits(u64 value) {
    for (; value; value /= 10) digits[count++] = char(value % 10);
  }
  void multiply_add(int factor, int carry) {
    for (int n = 0; n < count; ++n, carry /= 10) digits[n] = char((carry += digits[n] * factor) % 10);
    for (; carry; carry /= 10) digits[count++] = char(carry % 10);
  }
  // Returns the remainder.
  int halve() {
    int rest = 0;
    for (int n = count - 1; n >= 0; --n, rest %= 2) digits[n] = char((rest = 10 * rest + digits[n]) / 2);
    count -= count && !digits[count - 1];
    return rest;
  }
  template <class Sink>
  void spell(Sink& sink, int decimals) const {
    for (int n = greater(count - 1, decimals); n >= 0; --n) {
      const char digit = char('0' + (n < count ? digits[n] : 0));
      sink.put(&digit, 1);
      if (n && n == decimals) sink.put(".", 1);
    }
  }
};

// As printf's %f: exact, and rounded to even.
template <class Sink>
void spell_real(Sink& sink, double value) {
  const u64 bits = reinterpret<u64>(value), fraction = bits & ((u64(1) << 52) - 1);
  const int biased = int(bits >> 52 & 0x7ff);
  sink.put("-", size_t(bits >> 63));
  if (biased == 0x7ff) return sink.put(fraction ? "nan" : "inf", 3);
  Digits<320> millionths(fraction | u64(biased != 0) << 52);
  millionths.multiply_add(1000000, 0);
  bool half = false, more = false;
  int exponent = greater(biased, 1) - 1075;
  for (; exponent > 0; --exponent) millionths.multiply_add(2, 0);
  for (; exponent < 0; ++exponent) more |= half, half = millionths.halve();
  millionths.multiply_add(1, half && (more || (millionths.count && millionths.digits[0] % 2)));
  millionths.spell(sink, 6);
}

template <class Sink, size_t Length>
void spell(Sink& sink, const char (&text)[Length]) {
  sink.put(text, Length - 1);
}

template <class Sink, class T>
void spell(Sink& sink, const T& value) {
  if constexpr (std::is_convertible_v<T, const char*>) {
    for (const char* letter = value; *letter; ++letter) sink.put(letter, 1);
  } else if constexpr (std::is_same_v<T, bool>) {
    value ? spell(sink, "true") : spell(sink, "false");
  } else if constexpr (std::is_floating_point_v<Computed<T>>) {
    spell_real(sink, double(value));
  } else {
    const bool is_negative = !std::is_unsigned_v<T> && s64(value) < 0;
    sink.put("-", is_negative);
    Digits<20>(is_negative ? 0 - u64(value) : u64(value)).spell(sink, 0);
  }
}

template <class Sink, class... Values>
void spell_all(Sink& sink, const Values&... values) {
  (co_impl::spell(sink, values), ...);
}

template <class... Values>
[[noreturn]] CHOREO_COLD void fail_with(const Values&... values) {
  Failure failure;
  co_impl::spell_all(failure, values...);
  failure.text[failure.length] = 0;
  choreo_fail(failure.text);
  __builtin_trap();
}

}  // namespace co_impl

template <class... Values>
[[noreturn]] CHOREO_INLINE void co_fail(const char* where, const char* code,
                                        const Values&... values) {
  co_impl::fail_with(where, ": runtime error: ", values..., " [", code, "]");
}

template <class... Values>
void co_print(const Values&... values) {
  co_impl::Output output;
  co_impl::spell_all(output, values...);
}

template <class... Values>
void co_warn(co_once& once, const char* where, const char* code, const Values&... values) {
  if (!once.done) detail::co_print(where, ": warning: ", values..., " [", code, "]\n");
  once.done = true;
}

}  // namespace detail

template <class Condition>
void choreo_assert(const Condition& condition, const char* message, const char* = nullptr, int = 0) {
  if (!static_cast<bool>(condition))
    detail::co_impl::fail_with("choreo assertion failed: ", message);
}

}  // namespace choreo
