// Atomic updates in kernels, for any element type. Each returns the previous value.
#pragma once

#include "maths.h"
#include "team.cuh"

namespace choreo::detail {
namespace co_impl {

// An element of one or two bytes is updated within the word that holds it.
template <class T, class Update>
CHOREO_DEVICE T device_update(T* place, Update update) {
  using Unit = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
  using Bits = Word<sizeof(T)>;
  const auto skipped = reinterpret_cast<std::uintptr_t>(place) % sizeof(Unit);
  Unit* const unit = reinterpret_cast<Unit*>(reinterpret_cast<u8*>(place) - skipped);
  const int shift = 8 * int(skipped);
  const Unit mask = Unit(Bits(~Bits(0))) << shift;
  bool is_guess = true;  // The first exchange corrects it.
  for (Unit seen = 0;; is_guess = false) {
    const T old = reinterpret<T>(Bits(seen >> shift));
    const Unit wanted = (seen & ~mask) | (Unit(reinterpret<Bits>(T(update(old)))) << shift);
    if (wanted == seen && !is_guess) return old;
    const Unit found = atomicCAS(unit, seen, wanted);
    if (found == seen) return old;
    seen = found;
  }
}

template <class T>
constexpr bool is_int = std::is_same_v<T, int> || std::is_same_v<T, unsigned>;

// The type in which sums wrap, as they do in the hardware's atomics.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, u64, Computed<T>>;

// In global memory the hardware's f32 sum flushes subnormals. From 2^-100 on, `value` absorbs a
// subnormal addend, and no sum with it is subnormal.
template <class T>
CHOREO_DEVICE T device_add(T* place, T value) {
  if constexpr (std::is_same_v<T, float>)
    if (-0x1p-100f < value && value < 0x1p-100f)
      return device_update(place, [value](T old) { return old + value; });
  return atomicAdd(place, value);
}

}  // namespace co_impl

#define CHOREO_DEVICE_ATOMIC(name, is_native, native, updated)           \
  template <class T>                                                     \
  CHOREO_DEVICE T name(T* place, co_impl::NonDeduced<T> value) {         \
    using namespace co_impl;                                             \
    if constexpr (is_native)                                             \
      return native(place, value);                                       \
    else                                                                 \
      return device_update(place, [value](T old) { return (void)old, updated; }); \
  }
CHOREO_DEVICE_ATOMIC(co_device_atomic_add, is_int<T> || std::is_floating_point_v<T>, device_add,
                     Wrapping<T>(old) + Wrapping<T>(value))
CHOREO_DEVICE_ATOMIC(co_device_atomic_sub, is_int<T>, atomicSub,
                     Wrapping<T>(old) - Wrapping<T>(value))
CHOREO_DEVICE_ATOMIC(co_device_atomic_min, is_int<T>, atomicMin, co_min(old, value))
CHOREO_DEVICE_ATOMIC(co_device_atomic_max, is_int<T>, atomicMax, co_max(old, value))
CHOREO_DEVICE_ATOMIC(co_device_atomic_exch, is_int<T>, atomicExch, value)
CHOREO_DEVICE_ATOMIC(co_device_atomic_and, is_int<T>, atomicAnd, old & value)
CHOREO_DEVICE_ATOMIC(co_device_atomic_or, is_int<T>, atomicOr, old | value)
CHOREO_DEVICE_ATOMIC(co_device_atomic_xor, is_int<T>, atomicXor, old ^ value)
#undef CHOREO_DEVICE_ATOMIC

template <class T>
CHOREO_DEVICE T co_device_atomic_cas(T* place, co_impl::NonDeduced<T> wanted,
                                     co_impl::NonDeduced<T> value) {
  using namespace co_impl;
  if constexpr (is_int<T>) {
    return atomicCAS(place, wanted, value);
  } else {
    return device_update(place, [wanted, value](T old) {
      using Bits = Word<sizeof(T)>;
      return reinterpret<Bits>(old) == reinterpret<Bits>(wanted) ? value : old;
    });
  }
}

}  // namespace choreo::detail
