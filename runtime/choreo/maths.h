// The maths builtins and integer helpers of the language.
#pragma once

#include "vector_maths.h"

namespace choreo::detail {
namespace co_impl {

// The type that a function of these arguments works in: their common type, narrow floats as f32.
template <class... Types>
using Common = std::common_type_t<Computed<Types>...>;

// The same for a function of real numbers, where integers count as f32.
template <class... Types>
using Real = std::conditional_t<std::is_floating_point_v<Common<Types...>> &&
                                    (sizeof(Common<Types...>) > sizeof(float)),
                                double, float>;

template <class T>
CHOREO_SCALAR constexpr bool is_negative([[maybe_unused]] T x) {
  if constexpr (std::is_unsigned_v<T>)
    return false;
  else
    return x < 0;
}

// The type in which arithmetic on T wraps, if T is an integer.
template <class T>
using Modular =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, Identity<T>>::type;

}  // namespace co_impl

template <class T>
CHOREO_SCALAR co_impl::Real<T> co_real(T x) {
  return co_impl::Real<T>(x);
}

#define CHOREO_UNARY(name, in_f32, in_f64)               \
  CHOREO_SCALAR float name(float x) { return in_f32; }   \
  CHOREO_SCALAR double name(double x) { return in_f64; } \
  template <class T>                                     \
  CHOREO_SCALAR co_impl::Real<T> name(T x) {             \
    return name(co_real(x));                             \
  }

#ifdef __CUDA_ARCH__  // A GPU has an instruction for these.
CHOREO_UNARY(co_exp, ::expf(x), ::exp(x))
CHOREO_UNARY(co_exp2, ::exp2f(x), ::exp2(x))
#else
CHOREO_UNARY(co_exp, co_impl::exp_f32(x), ::exp(x))
CHOREO_UNARY(co_exp2, co_impl::exp2_f32(x), ::exp2(x))
#endif
CHOREO_UNARY(co_expm1, co_impl::expm1_f32(x), ::expm1(x))
CHOREO_UNARY(co_log, co_impl::log_f32(x), ::log(x))
CHOREO_UNARY(co_log2, co_impl::log2_f32(x), ::log2(x))
CHOREO_UNARY(co_log1p, co_impl::log1p_f32(x), ::log1p(x))
CHOREO_UNARY(co_sqrt, ::sqrtf(x), ::sqrt(x))
CHOREO_UNARY(co_rsqrt, 1.0f / ::sqrtf(x), 1.0 / ::sqrt(x))
CHOREO_UNARY(co_rcp, 1.0f / x, 1.0 / x)
CHOREO_UNARY(co_sin, co_impl::sin_f32(x), ::sin(x))
CHOREO_UNARY(co_cos, co_impl::cos_f32(x), ::cos(x))
CHOREO_UNARY(co_tan, ::tanf(x), ::tan(x))
CHOREO_UNARY(co_asin, ::asinf(x), ::asin(x))
CHOREO_UNARY(co_acos, ::acosf(x), ::acos(x))
CHOREO_UNARY(co_atan, ::atanf(x), ::atan(x))
CHOREO_UNARY(co_sinh, co_impl::sinh_f32(x), ::sinh(x))
CHOREO_UNARY(co_cosh, co_impl::cosh_f32(x), ::cosh(x))
CHOREO_UNARY(co_tanh, co_impl::tanh_f32(x), ::tanh(x))
CHOREO_UNARY(co_erf, co_impl::erf_f32(x), ::erf(x))
CHOREO_UNARY(co_ceil, ::ceilf(x), ::ceil(x))
CHOREO_UNARY(co_floor, ::floorf(x), ::floor(x))
CHOREO_UNARY(co_round, co_impl::round_f32(x), ::round(x))
CHOREO_UNARY(co_sigmoid, co_impl::sigmoid_f32(x),
             x < 0 ? ::exp(x) / (1 + ::exp(x)) : 1 / (1 + ::exp(-x)))
CHOREO_UNARY(co_softplus, co_impl::softplus_f32(x), (x > 0 ? x : 0) + ::log1p(::exp(-::fabs(x))))
#undef CHOREO_UNARY

CHOREO_SCALAR float co_gelu(float x) { return co_impl::gelu_f32(x); }
CHOREO_ANYWHERE inline double co_gelu(double x) {
  if (x < -40) return -0.0;
  constexpr double root_high = 0x1.6a09e667f3bcdp-1,
                   root_low = -4.833646656726457e-17;  // sqrt(1/2)
  const double z = -x * root_high;
  if (!(x < -4)) return 0.5 * x * ::erfc(z);
  // Far in the tail, erfc magnifies the rounding of z by 2 z^2: take that error out again.
  const double lost = ::fma(-x, root_high, -z) - x * root_low;
  return 0.5 * x * ::erfc(z) * (1 - 2 * z * lost);
}
template <class T>
CHOREO_SCALAR co_impl::Real<T> co_gelu(T x) {
  return co_gelu(co_real(x));
}

template <class T>
CHOREO_SCALAR bool co_isfinite(T x) {
  return std::fabs(co_real(x)) < co_impl::Real<T>(co_impl::infinity);
}

template <class A, class B, class T = co_impl::Real<A, B>>
CHOREO_SCALAR T co_pow(A base, B exponent) {
  const T x = T(base), power = T(exponent);
#ifndef __CUDA_ARCH__
  if (__builtin_constant_p(power) && (power == 3 || power == 4))  // products vectorise
    return power == 3 ? x * x * x : (x * x) * (x * x);
#endif
  return std::pow(x, power);
}

template <class A, class B, class T = co_impl::Real<A, B>>
CHOREO_SCALAR T co_atan2(A y, B x) {
  return std::atan2(T(y), T(x));
}

template <class A, class B, class C, class T = co_impl::Real<A, B, C>>
CHOREO_SCALAR T co_fma(A a, B b, C c) {
  return std::fma(T(a), T(b), T(c));
}

// As with fmin and fmax, a number wins over NaN. Only one comparison waits for `first`, which is
// the running value of a reduction.
template <class A, class B, class T = co_impl::Common<A, B>>
CHOREO_SCALAR T co_min(A first, B second) {
  const T a = T(first), b = T(second);
  if constexpr (std::is_floating_point_v<T>)
    return ((b == b) & !(a <= b)) ? b : a;
  else
    return b < a ? b : a;
}

template <class A, class B, class T = co_impl::Common<A, B>>
CHOREO_SCALAR T co_max(A first, B second) {
  const T a = T(first), b = T(second);
  if constexpr (std::is_floating_point_v<T>)
    return ((b == b) & !(b <= a)) ? b : a;
  else
    return a < b ? b : a;
}

// The most negative integer stays as it is.
template <class A, class T = co_impl::Computed<A>>
CHOREO_SCALAR T co_abs(A x) {
  if constexpr (std::is_floating_point_v<T>)
    return std::fabs(T(x));
  else if constexpr (std::is_unsigned_v<T>)
    return x;
  else
    return x < 0 ? T(0 - std::make_unsigned_t<T>(x)) : x;
}

// -1, 0 or 1; 0 for NaN.
template <class A, class T = co_impl::Computed<A>>
CHOREO_SCALAR T co_sign(A x) {
  return T(int(T(x) > 0) - int(co_impl::is_negative(T(x))));
}

// Arithmetic that wraps. The result of a call may have any type, and keeps its own operators.
#define CHOREO_WRAPPING(name, sign)                                     \
  template <class A, class B>                                           \
  CHOREO_SCALAR constexpr auto name(A a, B b) {                         \
    using T = decltype(a sign b);                                       \
    if constexpr (std::is_integral_v<T> && std::is_convertible_v<A, T>) \
      return T(co_impl::Modular<T>(a) sign co_impl::Modular<T>(b));     \
    else                                                                \
      return a sign b;                                                  \
  }
CHOREO_WRAPPING(co_add, +)
CHOREO_WRAPPING(co_sub, -)
CHOREO_WRAPPING(co_mul, *)
#undef CHOREO_WRAPPING

template <class A>
CHOREO_SCALAR constexpr auto co_neg(A a) {
  if constexpr (std::is_integral_v<A>)
    return co_sub(decltype(-a)(0), a);
  else
    return -a;
}

template <class A, class B>
CHOREO_SCALAR constexpr bool co_divisible([[maybe_unused]] A a, [[maybe_unused]] B b) {
  using T = decltype(a / b);
  if constexpr (std::is_integral_v<T> && std::is_convertible_v<A, T>)
    return T(b) != 0 && !(co_impl::is_negative(T(b)) && T(b) == T(-1) &&
                          co_impl::is_negative(T(a)) && co_neg(T(a)) == T(a));
  else
    return true;
}

// A shift takes its count modulo the width.
template <class A, class B, class T = decltype(A() << B())>
CHOREO_SCALAR constexpr T co_shl(A a, B count) {
  return T(co_impl::Modular<T>(a) << (unsigned(count) % (8 * sizeof(T))));
}

template <class A, class B, class T = decltype(A() >> B())>
CHOREO_SCALAR constexpr T co_shr(A a, B count) {
  return T(a) >> (unsigned(count) % (8 * sizeof(T)));
}

template <class A, class B, class T = decltype(A() / B())>
CHOREO_SCALAR constexpr T co_cdiv(A dividend, B divisor) {
  const T a = T(dividend), b = T(divisor), rest = a % b;
  return a / b + T(rest != 0 && co_impl::is_negative(rest) == co_impl::is_negative(b));
}

template <class A, class B, class T = decltype(A() / B())>
CHOREO_SCALAR constexpr T co_floordiv(A dividend, B divisor) {
  const T a = T(dividend), b = T(divisor), rest = a % b;
  return a / b - T(rest != 0 && co_impl::is_negative(rest) != co_impl::is_negative(b));
}

template <class A, class B, class T = decltype(A() / B())>
CHOREO_SCALAR constexpr T co_alignup(A value, B multiple) {
  return co_mul(co_cdiv(value, multiple), T(multiple));
}

template <class A, class B, class T = decltype(A() / B())>
CHOREO_SCALAR constexpr T co_aligndown(A value, B multiple) {
  return co_mul(co_floordiv(value, multiple), T(multiple));
}

}  // namespace choreo::detail
