// The narrow floats, in spellings that g++, clang++ and nvcc must all take.
#include "expect.h"

template <class T>
int code_of(T x) {
  return co_impl::reinterpret<co_impl::Word<sizeof(T)>>(x);
}

// Against the definition of the format: every value, and the neighbourhood of every tie.
template <class T>
void roundings(int fraction_bits, int bias, int largest) {
  const auto value_of = [=](int code) {
    const int exponent = code >> fraction_bits, fraction = code % (1 << fraction_bits);
    return std::ldexp(fraction + (exponent ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  };
  for (int code = 0; code <= largest; ++code) {
    const double value = value_of(code), tie = (value + value_of(code + 1)) / 2;
    const int above = std::min(code + 1, largest), even = code % 2 ? above : code;
    EXPECT(code_of(T(value)) == code && code_of(T(-value)) == (code | 0x80));
    EXPECT(double(T(value)) == value && code_of(float(T(-value))) == code_of(float(-value)));
    EXPECT(code_of(T(tie)) == even && code_of(T(float(-tie))) == (even | 0x80));
    EXPECT(code_of(T(std::nextafter(tie, 0.0))) == code);
    EXPECT(code_of(T(std::nextafter(tie, 1e300))) == above);
    EXPECT(code_of(T(std::nextafter(float(tie), 0.0f))) == code);
    EXPECT(code_of(T(std::nextafter(float(tie), 1e30f))) == above);
  }
  EXPECT(code_of(T(INFINITY)) == largest && code_of(T(-1e300)) == (largest | 0x80));
  EXPECT(code_of(T(INT64_MAX)) == largest && code_of(T(1e-300)) == 0);
  EXPECT(std::isnan(float(T(NAN))) && std::isnan(float(T(-double(NAN)))));
  for (int code = largest + 1; code < 0x80; ++code) {
    const float special = float(co_impl::reinterpret<T>(u8(code | 0x80)));
    EXPECT(code == 0x7c ? special == -INFINITY : std::isnan(special));
  }
}

// The casts that the compiler prints, and the functions that it calls.
template <class T>
CHOREO_ANYWHERE bool computes(T* x) {
  x[0] = T(3.0f), x[1] = T(s64(2)), x[2] = T(true), x[3] = T(0.5);
  const T a = x[0], b = x[1];
  bool right = float(T(u8(2))) + float(T(s8(-1))) + float(T(s16(1))) + float(T(u16(1))) == 3;
  right &= float(T(2)) + float(T(2u)) + float(T(u64(2))) + double(x[2]) + double(x[3]) == 7.5;
  right &= int(a) + unsigned(a) + s64(a) + u64(a) + s16(a) + u16(a) + s8(a) + u8(a) == 24;
  right &= bool(a) && !bool(T(0.0f)) && float(true ? a : b) == 3;
  right &= float(f16(a)) + float(bf16(a)) + float(T(f16(2.0f))) + float(T(bf16(2.0f))) == 10;
  right &= float(f8_e4m3(float(a))) + float(f8_e5m2(float(a))) == 6;
  right &= co_max(a, b) == 3 && co_min(a, 1) == 1 && co_abs(T(-2.0f)) == 2 && co_sign(a) == 1;
  right &= co_sqrt(T(4.0f)) == 2 && co_fma(a, b, a) == 9 && co_pow(b, a) == 8 && co_isfinite(a);
  right &= a + b == 5 && a - b == 1 && a * b == 6 && a / b == 1.5 && -a < b && a != b && a >= b;
  right &= a * 0.5f == 1.5f && 1 + a == 4 && a * f16(2.0f) == 6 && bf16(1.0f) < a && 3u == a;
  float sum = 1;
  sum += a;
  x[0] += 1.0f, x[1] *= b, x[2] -= 3, x[3] /= 0.25;
  return right && sum == 4 && x[0] == x[1] && x[2] == -2 && to_f32(x[3]) == 2;
}

template <class T>
void works_as_an_element() {
  static_assert(std::is_trivial_v<T>);
  T four[4];
  EXPECT(computes(four));
  auto x = make_spandata<T>(40, 50), y = make_spandata<T>(50, 40);
  x.fill_random(0, 2);
  const auto [least, most] = std::minmax_element(x.data(), x.data() + 2000);
  EXPECT(*least >= 0 && *least < 0.1 && *most > 1.7 && *most < 2);
  co_copy(y.data(), x.data(), co_dim{50, 40, 1}, co_dim{40, 1, 50});
  EXPECT(y[7][3] == x[3][7] && y[49][39] == x[39][49]);
  x.fill(1.5f), y.fill(f8_e5m2(1.5f));
  EXPECT(x == make_spanview<2>(y.data(), {40, 50}));
  x.fill(f8(2.0f)), y.fill(2.0L);
  co_fill_outside(x.data(), T(0.0f), co_border{2000, 1, 1, 1});
  EXPECT(x[0][0] == 0 && x[0][1] == y[0][0] && x[39][49] == 0);
  EXPECT(co_atomic_add(y.data(), T(1.0f)) == 2 && co_atomic_sub(y.data(), T(2.0f)) == 3);
  EXPECT(co_atomic_max(y.data(), T(4.0f)) == 1 && co_atomic_cas(y.data(), T(4), T(6)) == 4);
  std::ostringstream text;
  text << y[0][0] << ' ' << from_f32<T>(0.25f);
  EXPECT(text.str() == "6 0.25");
  EXPECT(thrown<check_failure>([&] { co_fail("f", "c", y[0][0]); }) ==
         "f: runtime error: 6.000000 [c]");
}

template <class Half>
void converts_implicitly() {
  Half h = 4;
  const float single = h;
  const double wide = h;
  h = 9.0;
  EXPECT(single == 4 && wide == 4 && std::sqrt(h) == 3 && sqrt(h) == 3 && std::abs(-h) == 9);
  EXPECT(std::fabs(h - 10.5f) == 1.5f && !std::isnan(h) && std::pow(h, 2.0f) == 81);
  EXPECT(h++ == 9 && --h == 9 && std::max(h, Half(1)) == 9 && std::fmax(h, 10.0f) == 10);
  auto whole = make_spandata<s32>(9);
  whole.fill_random(h, h);
  EXPECT(whole[8] == 9);
}

#ifdef __CUDACC__

static_assert(std::is_same_v<choreo::half, __half> && std::is_same_v<bf16, __nv_bfloat16>);
static_assert(std::is_same_v<f8, __nv_fp8_e4m3> && std::is_same_v<f8_e5m2, __nv_fp8_e5m2>);

#include "choreo/float_bits.h"
#include "choreo_cuda.h"

// The CPU's conversions against CUDA's: the top 16 bits of a float take every value.
template <class T, int ExponentBits>
void agrees_with_cuda() {
  const auto same = [](float a, float b) { return a != a ? b != b : code_of(a) == code_of(b); };
  for (u32 top = 0; top <= 0xffff; ++top)
    for (const u32 rest : {0u, 1u, 0x8000u, 0xffffu}) {
      const float x = co_impl::float_of(top << 16 | rest);
      EXPECT(
          same(co_impl::decode_f8<ExponentBits>(co_impl::encode_f8<ExponentBits>(x)), float(T(x))));
    }
}

template <class T>
__global__ void on_device(T* x, co_journal log) {
  co_team_fill<co_warp>(x, T(1.0f), co_axis{64, 1});
  co_device_atomic_add(x, co_device_atomic_max(x + 1, co_device_atomic_cas(x + 2, x[3], x[4])));
  co_device_atomic_sub(x, co_device_atomic_min(x + 1, co_device_atomic_exch(x + 2, x[3])));
  co_device_print(log, computes(x), x[0], std::sqrt(x[1]), fabs(x[2]), std::isnan(x[3]));
}
template __global__ void on_device(f16*, co_journal);
template __global__ void on_device(bf16*, co_journal);
template __global__ void on_device(f8_e4m3*, co_journal);
template __global__ void on_device(f8_e5m2*, co_journal);

#endif

int main() {
  static_assert(std::is_same_v<decltype(f8() * f8()), float> && std::is_same_v<tf32, float>);
  roundings<f8_e4m3>(3, 7, 0x7e);
  roundings<f8_e5m2>(2, 15, 0x7b);
  EXPECT(float(f8(1e9f)) == 448 && float(f8_e5m2(1e9f)) == 57344 && f8(1.0f).__x == 0x38);
  works_as_an_element<f16>();
  works_as_an_element<bf16>();
  works_as_an_element<f8_e4m3>();
  works_as_an_element<f8_e5m2>();
  converts_implicitly<f16>();
  converts_implicitly<bf16>();
#ifdef __CUDACC__
  agrees_with_cuda<f8_e4m3, 4>();
  agrees_with_cuda<f8_e5m2, 5>();
#endif
  return verdict();
}
