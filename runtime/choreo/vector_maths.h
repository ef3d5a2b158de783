// f32 functions as straight-line scalar code, which compilers vectorise inside element loops.
// The coefficients are minimax fits, printed by tests/runtime/fit_polynomials.py.
#pragma once

#include "float_bits.h"
#include "narrow_floats.h"

namespace choreo::detail::co_impl {

#if defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA) || \
    defined(__CUDA_ARCH__)
constexpr bool has_fma = true;
#else
constexpr bool has_fma = false;
#endif

CHOREO_SCALAR float mul_add(float a, float b, float c) {
  if constexpr (has_fma)
    return ::fmaf(a, b, c);
  else
    return a * b + c;
}

// Coefficients come lowest first.
template <class... Higher>
CHOREO_SCALAR float polynomial([[maybe_unused]] float x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0)
    return lowest;
  else
    return mul_add(polynomial(x, higher...), x, lowest);
}

CHOREO_SCALAR float choose(bool first, float a, float b) { return first ? a : b; }
CHOREO_SCALAR float magnitude(float x) { return ::fabsf(x); }
CHOREO_SCALAR float with_sign_of(float positive, float x) {
  return float_of(bits_of(positive) | (bits_of(x) & f32_sign));
}

constexpr float infinity = __builtin_huge_valf(), not_a_number = __builtin_nanf("");
constexpr float log2_e = 1.44269504f;
constexpr float ln2_high = 0x1.62e4p-1f, ln2_low = 1.42860677e-6f;  // n * ln2_high is exact

// An integer n, rounded from a float by adding 1.5 * 2^23, which leaves it in the low bits.
struct Exponent {
  float value;
  u32 biased;  // n + 254, below bits that every use shifts out

  CHOREO_SCALAR Exponent(float x, float factor) {
    constexpr float shifter = 0x1.8p23f + 254;
    const float sum = mul_add(x, factor, shifter);
    value = sum - shifter;
    biased = bits_of(sum);
  }

  // x - n ln(2)
  CHOREO_SCALAR float reduce(float x) const {
    return mul_add(value, -ln2_low, mul_add(value, -ln2_high, x));
  }

  // 2^(n + offset), which must be a normal number.
  CHOREO_SCALAR float power(int offset) const {
    return float_of((biased + u32(offset - 127)) << 23);
  }

  // x * 2^n in two halves, so that it overflows and underflows as it should.
  CHOREO_SCALAR float scale(float x) const {
    const u32 first = (biased << 22) & f32_infinity;
    return x * float_of(first) * float_of((biased << 23) - first);
  }
};

// These take |r| <= ln(2) / 2.
CHOREO_SCALAR float reduced_exp(float r) {
  return polynomial(r, 1.0f, 1.0f, 0.4999923f, 0.16667116f, 0.041890234f, 0.008312453f);
}
CHOREO_SCALAR float reduced_expm1(float r) {
  const float tail =
      polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366259f, 0.0013870646f);
  return mul_add(tail, r * r, r);
}

// Arguments out of range are replaced in the result, not clamped: a product that underflows is very
// slow on many processors, and softmax masks are full of such arguments.
CHOREO_SCALAR float exp_f32(float x) {
  const Exponent n(x, log2_e);
  const float result = n.scale(reduced_exp(n.reduce(x)));
  return choose(x > 89.0f, infinity, choose(x < -104.0f, 0.0f, result));
}

CHOREO_SCALAR float exp2_f32(float x) {
  const Exponent n(x, 1.0f);
  const float reduced = polynomial(x - n.value, 1.0f, 0.693147f, 0.24022247f, 0.055507112f,
                                   0.009671294f, 0.0013269407f);
  return choose(x > 128.0f, infinity, choose(x < -151.0f, 0.0f, n.scale(reduced)));
}

// exp(-|x|), a little more accurate than exp_f32 because its callers round again.
CHOREO_SCALAR float exp_of_negative(float x) {
  const float negative = -magnitude(x);
  const Exponent n(negative, log2_e);
  const float power = n.power(64);
  const float result = mul_add(reduced_expm1(n.reduce(negative)), power, power) * 0x1p-64f;
  return choose(negative < -104.0f, 0.0f, result);
}

CHOREO_SCALAR float expm1_f32(float x) {
  const Exponent n(x, log2_e);
  const float halved = n.power(-1);  // 2^128 is not a float
  const float result = 2.0f * mul_add(reduced_expm1(n.reduce(x)), halved, halved - 0.5f);
  const float limited = choose(x > 88.8f, infinity, choose(x < -18.0f, -1.0f, result));
  return choose(magnitude(x) < 0x1p-25f, x, limited);
}

CHOREO_SCALAR float tanh_f32(float x) {
  const float twice = 2.0f * magnitude(x);
  const Exponent n(twice, log2_e);
  const float power = n.power(0);
  const float grown = mul_add(reduced_expm1(n.reduce(twice)), power, power - 1.0f);
  return with_sign_of(choose(twice > 18.1f, 1.0f, grown / (grown + 2.0f)), x);
}

// sinh (sign -1) or cosh (sign 1) of n ln(2) + r, by the addition formulas.
CHOREO_SCALAR float hyperbolic(float positive, float sign) {
  const Exponent n(positive, log2_e);
  const float r = n.reduce(positive), square = r * r;
  const float sinh_r = mul_add(polynomial(square, 0.16666543f, 0.008366543f), square * r, r);
  const float cosh_r_less_1 = square * polynomial(square, 0.5f, 0.04166646f, 0.0013935426f);
  const float up = n.power(-2);
  const float down = choose(positive > 40.0f, 0.0f, sign * float_of((250u << 23) - bits_of(up)));
  const float halved = mul_add(up - down, sinh_r, (up + down) * cosh_r_less_1) + (up + down);
  return choose(positive > 89.5f, infinity, 2.0f * halved);
}
CHOREO_SCALAR float sinh_f32(float x) {
  return choose(magnitude(x) < 0x1p-13f, x, with_sign_of(hyperbolic(magnitude(x), -1.0f), x));
}
CHOREO_SCALAR float cosh_f32(float x) { return hyperbolic(magnitude(x), 1.0f); }

CHOREO_SCALAR float sigmoid_f32(float x) {
  const float small = exp_of_negative(x);
  return choose(x >= 0.0f, 1.0f, small) / (1.0f + small);
}

// max(x, 0) + log1p(exp(-|x|))
CHOREO_SCALAR float softplus_f32(float x) {
  const float small = exp_of_negative(x);
  const float tail =
      polynomial(small, -0.4999993f, 0.33330464f, -0.24958019f, 0.19692102f, -0.1534488f,
                 0.10661128f, -0.05745723f, 0.020086242f, -0.0032904686f);
  return choose(x > 0.0f, x, 0.0f) + mul_add(tail * small, small, small);
}

// With a = |x| and Q the normal tail, gelu(x) = max(x, 0) - a Q(a), and a Q(a) is exp(-a^2 / 2)
// times a smooth function of a / (a + 2). Nothing cancels, so the negative tail is accurate too.
CHOREO_SCALAR float gelu_f32(float x) {
  const float a = magnitude(x), ratio = a / (a + 2.0f);
  const float bend =
      polynomial(ratio - 0.5f, -0.65518403f, -0.015249654f, 0.2608861f, 0.06574737f, -0.14694491f,
                 -0.13778022f, 0.033643648f, 0.15602183f, 0.056303665f, -0.073258564f);
  const float smooth = mul_add(ratio * bend, ratio, ratio);
  const float minus_half_a = -0.5f * a;
  const Exponent n(minus_half_a * a, log2_e);
  // Rounding a^2 would cost up to 100 ulp. Without a fused operation, square 12 bits at a time.
  const float high = has_fma ? a : float_of(bits_of(a) & 0xfffff000u);
  float r = mul_add(-0.5f * high, high, n.value * -ln2_high);
  if constexpr (!has_fma) r += -0.5f * (a - high) * (a + high);
  r = mul_add(n.value, -ln2_low, r);
  const float tail = mul_add(smooth, reduced_expm1(r), smooth) * n.power(64) * 0x1p-64f;
  const float positive_part = float_of(lesser(bits_of(x), f32_sign));  // -0 for any negative x
  return positive_part - choose(a > 14.5f, 0.0f, tail);
}

// From 1 on, erf(x) = 1 - exp(log(erfc(x))), and that logarithm is nearly a parabola.
CHOREO_SCALAR float erf_f32(float x) {
  const float a = choose(magnitude(x) > 4.0f, 4.0f, magnitude(x));
  const float excess = polynomial(a * a, 0.12837917f, -0.3761263f, 0.11283618f, -0.026855126f,
                                  0.005190734f, -0.00080307614f, 7.920368e-05f);
  const float log_tail = polynomial(a - 1.0f, -1.8496056f, -2.638962f, -0.84319556f, -0.041069437f,
                                    0.008822152f, -0.000549884f, -0.0005280373f, 0.00014872628f);
  const Exponent n(log_tail, log2_e);
  const float tail = reduced_exp(n.reduce(log_tail)) * n.power(0);
  return with_sign_of(choose(a >= 1.0f, 1.0f - tail, mul_add(excess, a, a)), x);
}

constexpr u32 sqrt_half_bits = 0x3f3504f3;

// log(2^exponent * (1 + f)), for 1 + f between sqrt(1/2) and sqrt(2).
CHOREO_SCALAR float reduced_log(float exponent, float f) {
  const float tail = polynomial(f, -0.4999999f, 0.33333948f, -0.25001782f, 0.19962151f,
                                -0.16570109f, 0.14916925f, -0.1430936f, 0.087394305f);
  return mul_add(exponent, 0.693147182f, mul_add(tail, f * f, f));
}

template <bool base_2>
CHOREO_SCALAR float logarithm(float x) {
  // The bits of a denormal, read as an integer, are 2^149 times its value.
  const bool denormal = s32(bits_of(x)) < 0x00800000;
  const u32 offset = blend(denormal, bits_of(float(s32(bits_of(x)))), bits_of(x)) - sqrt_half_bits;
  const s32 exponent = (s32(offset) >> 23) - s32(blend(denormal, 149, 0));
  const float f = float_of((offset & 0x007fffff) + sqrt_half_bits) - 1.0f;
  const float finite = base_2 ? mul_add(reduced_log(0.0f, f), log2_e, float(exponent))
                              : reduced_log(float(exponent), f);
  const float result = choose(x < infinity, finite, x);
  return choose(x == 0.0f, -infinity, choose(x < 0.0f, not_a_number, result));
}
CHOREO_SCALAR float log_f32(float x) { return logarithm<false>(x); }
CHOREO_SCALAR float log2_f32(float x) { return logarithm<true>(x); }

CHOREO_SCALAR float log1p_f32(float x) {
  // 1 + x only supplies the exponent: the fraction comes from x, which has more bits.
  const u32 exponent = (bits_of(1.0f + x) - sqrt_half_bits) & 0xff800000u;
  const float inverse = float_of(bits_of(4.0f) - exponent);  // 4 / 2^exponent, a normal number
  const float f = mul_add(0.25f * x, inverse, mul_add(0.25f, inverse, -1.0f));
  const bool unchanged = !(x < infinity) | (magnitude(x) < 0x1p-25f);
  const float result = choose(unchanged, x, reduced_log(float(s32(exponent) >> 23), f));
  return choose(x == -1.0f, -infinity, choose(x < -1.0f, not_a_number, result));
}

CHOREO_SCALAR double by_size(double a, double small, double medium, double large, double huge) {
  const double low = a < 0x1p50 ? small : medium, high = a < 0x1p102 ? large : huge;
  return a < 0x1p76 ? low : high;
}

// sin(a + pi * half_turns) for any a >= 0. Three pieces of 1/pi give a / pi to about 2^-55: leading
// bits that could only add whole turns are left out, and the first two products are exact.
CHOREO_SCALAR float shifted_sine(double a, double half_turns) {
  const double first = a * by_size(a, 0x1.45f306p-2, 0x1.b9391p-27, 0x1.529fc2p-53, 0x1.d5f47dp-79);
  const double second =
      a * by_size(a, 0x1.b9391p-27, 0x1.529fc2p-53, 0x1.d5f47dp-79, 0x1.34ddc08p-105);
  const double third = a * by_size(a, 0x1.529fc2757d1f5p-53, 0x1.d5f47d4d37703p-79,
                                   0x1.34ddc0db6295ap-105, 0x1.6d8a5664f10e4p-131);
  constexpr double shifter = 0x1.8p52;
  const double rough = first + shifter, rest = first - (rough - shifter);
  const double whole = rough + ((rest + half_turns) + (second + third));
  const double fraction = (rest - (whole - rough) + half_turns) + second + third;
  const float r = float(fraction * 3.141592653589793), square = r * r;
  const float tail = polynomial(square, -0.1666666f, 0.008333069f, -0.00019809778f, 2.6061032e-06f);
  const float limited = mul_add(tail, square * r, r);
  const float sine = choose(magnitude(limited) > 1.0f, with_sign_of(1.0f, limited), limited);
  return float_of(bits_of(sine) ^ (u32(reinterpret<u64>(whole)) << 31));
}
CHOREO_SCALAR float sin_f32(float x) {
  return float_of(bits_of(shifted_sine(magnitude(x), 0.0)) ^ (bits_of(x) & f32_sign));
}
CHOREO_SCALAR float cos_f32(float x) { return shifted_sine(magnitude(x), 0.5); }

// Adding exactly a half would round 0.49999997 up.
CHOREO_SCALAR float round_f32(float x) { return ::truncf(x + with_sign_of(0.49999997f, x)); }

}  // namespace choreo::detail::co_impl
