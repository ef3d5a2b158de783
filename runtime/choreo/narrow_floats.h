// f16, bf16 and the 8-bit floats. Under nvcc they are CUDA's own types.
#pragma once

#include "base.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#else
#include "own_floats.h"
#endif

namespace choreo {

#ifdef __CUDACC__
using f16 = __half;
using bf16 = __nv_bfloat16;
using f8_e4m3 = __nv_fp8_e4m3;
using f8_e5m2 = __nv_fp8_e5m2;
#else
using f16 = detail::co_half<5>;
using bf16 = detail::co_half<8>;
using f8_e4m3 = detail::co_float8::Float8<4>;
using f8_e5m2 = detail::co_float8::Float8<5>;
#endif
using half = f16;
using bfp16 = bf16;

namespace detail::co_impl {

template <class T>
constexpr bool is_f8 = std::is_same_v<T, f8_e4m3> || std::is_same_v<T, f8_e5m2>;
template <class T>
constexpr bool is_narrow = std::is_same_v<T, f16> || std::is_same_v<T, bf16> || is_f8<T>;

// The type that values of T compute in.
template <class T>
using Computed = std::conditional_t<is_narrow<std::remove_cv_t<T>>, float, T>;

// A cast that also serves the pairs of types for which CUDA has none.
template <class To, class From>
CHOREO_INLINE To converted(const From& value) {
  if constexpr (is_narrow<From> && std::is_arithmetic_v<Computed<To>> && !std::is_same_v<To, From>)
    return static_cast<To>(float(value));
#ifdef __CUDACC__
  else if constexpr (is_narrow<To> && std::is_same_v<From, long double>)
    return To(double(value));
#endif
  else
    return static_cast<To>(value);
}

}  // namespace detail::co_impl

// Not forced inline, which g++ refuses when they are passed to an algorithm.
CHOREO_ANYWHERE inline f16 f32_to_f16(f32 x) { return x; }
CHOREO_ANYWHERE inline f32 f16_to_f32(f16 x) { return x; }
CHOREO_ANYWHERE inline bf16 f32_to_bf16(f32 x) { return x; }
CHOREO_ANYWHERE inline f32 bf16_to_f32(bf16 x) { return x; }

// The empty packs let a program's own templates of these names win.
template <class T, class... None>
CHOREO_ANYWHERE inline f32 to_f32(T x, None...) {
  static_assert(sizeof...(None) == 0, "to_f32 takes one value");
  return static_cast<f32>(x);
}
template <class T, class... None>
CHOREO_ANYWHERE inline T from_f32(f32 x, None...) {
  static_assert(sizeof...(None) == 0, "from_f32 takes one value");
  return static_cast<T>(x);
}

}  // namespace choreo
