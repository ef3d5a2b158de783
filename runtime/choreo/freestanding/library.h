// A bare-metal toolchain may have no C++ library, or one without <cmath>. This fills the gaps.
#pragma once

#include <stddef.h>
#include <stdint.h>

#if __has_include(<type_traits>)
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>
#if __has_include(<tuple>)  // for several results
#include <tuple>
#endif
#else
#include "traits.h"
#endif

#if __has_include(<cmath>) && (!defined(__GLIBCXX__) || _GLIBCXX_HOSTED)
#include <cmath>
#include <cstring>
#else

#if __has_include(<math.h>)
#include <math.h>
#else
#define CHOREO_ONE_ARGUMENT(_name) \
  double _name(double);            \
  float _name##f(float);
#define CHOREO_FOUR(_a, _b, _c, _d) \
  CHOREO_ONE_ARGUMENT(_a) CHOREO_ONE_ARGUMENT(_b) CHOREO_ONE_ARGUMENT(_c) CHOREO_ONE_ARGUMENT(_d)
extern "C" {
CHOREO_FOUR(exp, exp2, expm1, sqrt)
CHOREO_FOUR(log, log1p, erfc, fabs)
CHOREO_FOUR(sin, cos, tan, tanh)
CHOREO_FOUR(asin, acos, atan, sinh)
CHOREO_FOUR(ceil, floor, round, trunc)
CHOREO_ONE_ARGUMENT(cosh)
CHOREO_ONE_ARGUMENT(log2)
CHOREO_ONE_ARGUMENT(erf)
double fma(double, double, double);
float fmaf(float, float, float);
}
#undef CHOREO_FOUR
#undef CHOREO_ONE_ARGUMENT
#endif

namespace std {
inline float fabs(float x) { return __builtin_fabsf(x); }
inline double fabs(double x) { return __builtin_fabs(x); }
inline float pow(float x, float y) { return __builtin_powf(x, y); }
inline double pow(double x, double y) { return __builtin_pow(x, y); }
inline float atan2(float y, float x) { return __builtin_atan2f(y, x); }
inline double atan2(double y, double x) { return __builtin_atan2(y, x); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
}  // namespace std

#endif
