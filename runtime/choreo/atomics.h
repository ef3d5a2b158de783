// Atomic updates of any element type. Each returns the previous value.
#pragma once

#include "maths.h"
#include "narrow_operators.h"

namespace choreo::detail {
namespace co_impl {

template <class T>
struct AtomicWord {
  typedef Word<sizeof(T)> __attribute__((__may_alias__)) type;
};

template <class T>
CHOREO_INLINE typename AtomicWord<T>::type* word_at(T* place) {
  return reinterpret_cast<typename AtomicWord<T>::type*>(place);
}
template <class T>
CHOREO_INLINE Word<sizeof(T)> word_of(T value) {
  return reinterpret<Word<sizeof(T)>>(value);
}

template <class T, class Update>
CHOREO_INLINE T atomic_update(T* place, Update update) {
  Word<sizeof(T)> seen = __atomic_load_n(word_at(place), __ATOMIC_ACQUIRE);
  for (;;) {
    const T old = reinterpret<T>(seen);
    const auto wanted = word_of(T(update(old)));
    // Most minima and maxima change nothing, and then need not own the cache line.
    if (wanted == seen || __atomic_compare_exchange_n(word_at(place), &seen, wanted, true,
                                                      __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
      return old;
  }
}

}  // namespace co_impl

template <class T>
CHOREO_INLINE T co_atomic_add(T* place, co_impl::NonDeduced<T> value) {
  if constexpr (std::is_integral_v<T>)
    return __atomic_fetch_add(place, value, __ATOMIC_ACQ_REL);
  else
    return co_impl::atomic_update(place, [value](T old) { return old + co_real(value); });
}

template <class T>
CHOREO_INLINE T co_atomic_sub(T* place, co_impl::NonDeduced<T> value) {
  if constexpr (std::is_integral_v<T>)
    return __atomic_fetch_sub(place, value, __ATOMIC_ACQ_REL);
  else
    return co_impl::atomic_update(place, [value](T old) { return old - co_real(value); });
}

template <class T>
CHOREO_INLINE T co_atomic_min(T* place, co_impl::NonDeduced<T> value) {
  return co_impl::atomic_update(place, [value](T old) { return co_min(old, value); });
}

template <class T>
CHOREO_INLINE T co_atomic_max(T* place, co_impl::NonDeduced<T> value) {
  return co_impl::atomic_update(place, [value](T old) { return co_max(old, value); });
}

// The rest work on the bits, of floats too.
#define CHOREO_BITWISE_ATOMIC(name, builtin)                                          \
  template <class T>                                                                  \
  CHOREO_INLINE T name(T* place, co_impl::NonDeduced<T> value) {                      \
    return co_impl::reinterpret<T>(                                                   \
        builtin(co_impl::word_at(place), co_impl::word_of(value), __ATOMIC_ACQ_REL)); \
  }
CHOREO_BITWISE_ATOMIC(co_atomic_exch, __atomic_exchange_n)
CHOREO_BITWISE_ATOMIC(co_atomic_and, __atomic_fetch_and)
CHOREO_BITWISE_ATOMIC(co_atomic_or, __atomic_fetch_or)
CHOREO_BITWISE_ATOMIC(co_atomic_xor, __atomic_fetch_xor)
#undef CHOREO_BITWISE_ATOMIC

template <class T>
CHOREO_INLINE T co_atomic_cas(T* place, co_impl::NonDeduced<T> old, co_impl::NonDeduced<T> value) {
  auto seen = co_impl::word_of(old);
  __atomic_compare_exchange_n(co_impl::word_at(place), &seen, co_impl::word_of(value), false,
                              __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  return co_impl::reinterpret<T>(seen);
}

}  // namespace choreo::detail
