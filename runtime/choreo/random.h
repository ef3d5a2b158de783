// Uniform random elements, for `fill_random`.
#pragma once

#include <cmath>
#include <limits>

#include "report.h"

namespace choreo::detail::co_impl {

// SplitMix64. Each fill has a stream of its own, and a program sees the same ones on every run.
class RandomBits {
 public:
  RandomBits() {
    static u64 streams = 0;
    state = __atomic_add_fetch(&streams, 1, __ATOMIC_RELAXED);
    state = next();
  }

  u64 next() {
    u64 mixed = state += 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9u;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebu;
    return mixed ^ (mixed >> 31);
  }

 private:
  u64 state;
};

// Integers in [low, high], as far as T has them.
template <class T>
void random_integers(T* data, size_t count, long double low, long double high) {
  choreo_assert(low <= high, "fill_random: the lower bound is above the upper");
  const auto nearest = [](long double bound) {
    using Limits = std::numeric_limits<T>;
    return bound <= Limits::min()   ? Limits::min()
           : bound >= Limits::max() ? Limits::max()
                                    : T(bound);
  };
  const T least = nearest(std::ceil(low)), most = greater(least, nearest(std::floor(high)));
  const u64 range = u64(most) - u64(least), mask = ~u64(0) >> __builtin_clzll(range | 1);
  RandomBits random;
  for (size_t i = 0; i < count;) {
    const u64 offset = random.next() & mask;
    if (offset <= range) data[i++] = T(u64(least) + offset);
  }
}

// Floats in [low, high), or `low` if T has none there.
template <class T>
void random_reals(T* data, size_t count, double low, double high) {
  choreo_assert(low <= high, "fill_random: the lower bound is above the upper");
  RandomBits random;
  for (size_t i = 0; i < count; ++i) {
    data[i] = T(low);
    for (int attempt = 0; attempt < 64 && low < high; ++attempt) {  // Rounding may leave the range.
      const double share = double(s64(random.next() >> 11)) * 0x1p-53;
      const T value = T(low * (1 - share) + high * share);
      if (double(value) >= low && double(value) < high) {
        data[i] = value;
        break;
      }
    }
  }
}

template <class T, class Low, class High>
void fill_randomly(T* data, size_t count, Low low, High high) {
  if constexpr (std::is_integral_v<T>)
    co_impl::random_integers(data, count, Computed<Low>(low), Computed<High>(high));
  else
    co_impl::random_reals(data, count, double(low), double(high));
}

}  // namespace choreo::detail::co_impl
