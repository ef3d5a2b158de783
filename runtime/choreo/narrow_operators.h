// Makes narrow floats compute as f32 where their own conversions do not: those of the 8-bit floats
// are explicit, and CUDA's 16-bit floats have so many that mixed expressions are ambiguous.
// All are templates, so an operator of CUDA's or of the program's wins where it fits exactly.
#pragma once

#include "narrow_floats.h"

#ifndef CHOREO_FREESTANDING
#include <ostream>
#endif

namespace choreo::detail::co_impl {

#ifdef __CUDACC__
template <class T>
constexpr bool lacks_operators = is_narrow<T>;
#else
template <class T>
constexpr bool lacks_operators = is_f8<T>;
#endif

template <class... Types>
using IfNarrow = std::enable_if_t<
    (... || lacks_operators<Types>) && (... && std::is_arithmetic_v<Computed<Types>>), int>;

template <class T>
CHOREO_SCALAR Computed<T> computed(T x) {
  return Computed<T>(x);
}

}  // namespace choreo::detail::co_impl

// Argument-dependent lookup finds the operators beside the types, and CUDA's are global.
#ifndef __CUDACC__
namespace choreo::detail::co_float8 {
#endif

#define CHOREO_IF_NARROW(...) ::choreo::detail::co_impl::IfNarrow<__VA_ARGS__> = 0
#define CHOREO_COMPUTED(x) ::choreo::detail::co_impl::computed(x)

#define CHOREO_BINARY(sign)                            \
  template <class A, class B, CHOREO_IF_NARROW(A, B)>  \
  CHOREO_SCALAR auto operator sign(A a, B b) {         \
    return CHOREO_COMPUTED(a) sign CHOREO_COMPUTED(b); \
  }
#define CHOREO_ARITHMETIC(sign, assignment)                   \
  CHOREO_BINARY(sign)                                         \
  template <class A, class B, CHOREO_IF_NARROW(A, B)>         \
  CHOREO_SCALAR A& operator assignment(A& a, B b) {           \
    return a = A(CHOREO_COMPUTED(a) sign CHOREO_COMPUTED(b)); \
  }
CHOREO_ARITHMETIC(+, +=)
CHOREO_ARITHMETIC(-, -=)
CHOREO_ARITHMETIC(*, *=)
CHOREO_ARITHMETIC(/, /=)
CHOREO_BINARY(==)
CHOREO_BINARY(!=)
CHOREO_BINARY(<)
CHOREO_BINARY(<=)
CHOREO_BINARY(>)
CHOREO_BINARY(>=)
#undef CHOREO_ARITHMETIC
#undef CHOREO_BINARY

template <class T, CHOREO_IF_NARROW(T)>
CHOREO_SCALAR float operator-(T x) {
  return -float(x);
}

#ifndef CHOREO_FREESTANDING
template <class T, CHOREO_IF_NARROW(T)>
std::ostream& operator<<(std::ostream& stream, T x) {
  return stream << float(x);
}
#endif

#ifndef __CUDACC__
}  // namespace choreo::detail::co_float8
#else

// `std::sqrt(x)` of a 16-bit float is ambiguous too, and only an overload in `std` can settle that.
#define CHOREO_MATHS(name)                              \
  namespace std {                                       \
  template <class... Types, CHOREO_IF_NARROW(Types...)> \
  CHOREO_SCALAR auto name(Types... values) {            \
    return std::name(CHOREO_COMPUTED(values)...);       \
  }                                                     \
  }                                                     \
  using std::name;
#define CHOREO_FOUR(a, b, c, d) CHOREO_MATHS(a) CHOREO_MATHS(b) CHOREO_MATHS(c) CHOREO_MATHS(d)
CHOREO_FOUR(abs, fabs, sqrt, cbrt)
CHOREO_FOUR(exp, exp2, expm1, pow)
CHOREO_FOUR(log, log2, log10, log1p)
CHOREO_FOUR(sin, cos, tan, hypot)
CHOREO_FOUR(asin, acos, atan, atan2)
CHOREO_FOUR(sinh, cosh, tanh, erf)
CHOREO_FOUR(ceil, floor, round, trunc)
CHOREO_FOUR(rint, nearbyint, lround, erfc)
CHOREO_FOUR(fmin, fmax, fmod, copysign)
CHOREO_FOUR(isnan, isinf, isfinite, signbit)
#undef CHOREO_FOUR
#undef CHOREO_MATHS

#endif

#undef CHOREO_COMPUTED
#undef CHOREO_IF_NARROW
