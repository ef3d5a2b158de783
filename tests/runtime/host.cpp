// The host API, halves and the exact maths.
#include <array>

#include "expect.h"

s32 total(const spanned_view<s32, 2>& x) {
  s32 sum = 0;
  for (s64 i = 0; i < co_extent(x, 0) * co_extent(x, 1); ++i) sum += co_data(x)[i];
  return sum;
}

void views() {
  int rows = 2;
  size_t columns = 3;
  s32 raw[2][3] = {{1, 2, 4}, {8, 16, 32}};
  s32* plain = &raw[0][0];
  const s32* fixed = plain;
  const auto view = make_spanview<2>(plain, {rows, columns});
  static_assert(std::is_same_v<decltype(view[0][0]), s32&>);
  static_assert(
      std::is_same_v<decltype(make_spanview<2>(fixed, {1, 1})), spanned_view<const s32, 2>>);
  EXPECT(view.rank() == 2 && view.element_count() == 6 && view.bytes() == 24 && view[1][2u] == 32);
  EXPECT(total(make_spanview(raw)) == 63 && total(make_spanview<2>(fixed, {1, 2})) == 3);
  EXPECT(total(make_spanview<2, s32>(plain, {1, 3})) == 7);
  EXPECT(total(make_spanview<2, s32>(fixed, {1, 3})) == 7);
  EXPECT(total(make_spanview<s32, 2>(plain, {2, 2})) == 15);
  EXPECT(total(make_spanview<s32, 2>(fixed, view.shape())) == 63);
  EXPECT(total(make_spanned<2>(plain, std::array<size_t, 2>{1, 1})) == 1);
  EXPECT(make_spanview<1>(plain, {rows}).shape()[0] == 2);
  EXPECT(make_spanview<2>(fixed, {2, 3}) == view && make_spanview<2>(plain, {3, 2}) != view);
  EXPECT(thrown<check_failure>([&] { view[1][3]; }).find("index 3") != std::string::npos);
  EXPECT(thrown<check_failure>([&] { view[-1]; }).find("index -1") != std::string::npos);
  std::ostringstream text;
  text << view.shape() << f16(1.5f);
  EXPECT(text.str() == "[2, 3]1.5");

  auto owned = copy_as_spanned<2>(fixed, {rows, 3});
  EXPECT(owned == view && view == owned && owned.data() != plain);
  const s32* place = owned.data();
  auto moved = std::move(owned);
  moved.view().fill(5);
  EXPECT(moved.data() == place && total(moved) == 30 && owned.data() == nullptr);
  EXPECT(total(make_spandata<s32>(rows, 5u)) == 0 && total(make_spandata<s32, 2>({rows, 3})) == 0);
  for (int round = 0; round < 2; ++round) {  // The second may get the first one's memory.
    auto large = make_spandata<s32>(1000, 1000);
    EXPECT(total(large) == 0);
    large.fill(2);
    EXPECT(total(large) == 2000000);
  }
  EXPECT(thrown<std::bad_alloc>([] { make_spandata<u8>(-1); }) != "");
}

template <class T, class Low, class High>
std::pair<double, double> random_range(Low low, High high) {
  auto values = make_spandata<T>(5000);
  values.fill_random(low, high);
  const auto [least, most] = std::minmax_element(values.data(), values.data() + 5000);
  return {double(*least), double(*most)};
}

void random_fills() {
  EXPECT(random_range<s8>(-3, 4u) == std::pair(-3.0, 4.0));
  EXPECT(random_range<u8>(-10.0, 1000) == std::pair(0.0, 255.0));
  EXPECT(random_range<s32>(0.5, 3.5f) == std::pair(1.0, 3.0));
  EXPECT(random_range<bf16>(1, f16(2)) == std::pair(1.0, 2 - 0x1p-7));
  EXPECT(random_range<f32>(2, 2) == std::pair(2.0, 2.0));
  const auto [least, most] = random_range<s64>(INT64_MIN, INT64_MAX);
  EXPECT(least < -9e18 && most > 9e18);
}

// Every value, and the neighbourhood of every tie between two values.
template <class Half>
void roundings(int fraction_bits, int bias) {
  const auto value_of = [=](int bits) {
    const int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
    return std::ldexp(fraction + (exponent ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  };
  const int infinite = (2 * bias + 1) << fraction_bits;
  for (int bits = 0; bits < infinite; ++bits) {
    const double value = value_of(bits), tie = (value + value_of(bits + 1)) / 2;
    EXPECT(Half(value).bits == bits && Half(-value).bits == (bits | 0x8000));
    EXPECT(Half(value) == value && Half(-value) == -value);
    EXPECT(Half(tie).bits == bits + bits % 2 && Half(float(tie)).bits == bits + bits % 2);
    EXPECT(Half(std::nextafter(tie, 0.0)).bits == bits);
    EXPECT(Half(std::nextafter(-tie, -1e300)).bits == ((bits + 1) | 0x8000));
    EXPECT(Half(std::nextafter(float(tie), 0.0f)).bits == bits);
  }
  EXPECT(Half(1e300) == INFINITY && Half(-INFINITY) == -INFINITY && Half(1e-300).bits == 0);
  EXPECT(std::isnan(float(Half(NAN))) && std::isnan(float(Half(double(NAN)))));
  EXPECT(std::isnan(float(Half(co_impl::float_of(0x7f800001)))));
}

void halves() {
  roundings<f16>(10, 15);
  roundings<bf16>(7, 127);
  EXPECT(bf16((1 << 30) + (1 << 22) + 1) == 0x1.02p30f);
  EXPECT(bf16(-(s64(1) << 60) - (s64(1) << 52) - 1) == -0x1.02p60f);
  f16 h = 2048;
  h += 1.0f;
  EXPECT(h == 2048 && (h /= 1024) == 2 && h++ == 2 && --h == 2 && -h < h && h * h + 1 == 5);
  bf16 b = h;
  b *= h;
  EXPECT(to_f32(b) == 4 && from_f32<f16>(0.1f) == f32_to_f16(0.1f) && std::sqrt(b) == 2);
  static_assert(std::is_trivial_v<f16> && sizeof(bf16) == 2);
}

void exact_maths() {
  for (int a = -20; a <= 20; ++a)
    for (const int b : {-7, -1, 1, 4, 5}) {
      EXPECT(co_cdiv(a, b) == std::ceil(double(a) / b));
      EXPECT(co_floordiv(a, b) == std::floor(double(a) / b));
      EXPECT(co_alignup(a, b) == co_cdiv(a, b) * b && co_aligndown(a, b) == co_floordiv(a, b) * b);
    }
  EXPECT(co_cdiv(INT32_MAX, 2) == 1 << 30 && co_cdiv(UINT64_MAX, u64(2)) == u64(1) << 63);
  EXPECT(co_min(NAN, 1.0f) == 1 && co_min(1.0f, NAN) == 1 && co_max(NAN, 1.0) == 1);
  EXPECT(co_max(1, NAN) == 1 && co_min(3, 2.5f) == 2.5f && co_max(u8(3), u8(200)) == 200);
  EXPECT(co_abs(-16777217) == 16777217 && co_abs(3u) == 3 && !std::signbit(co_abs(-0.0f)));
  EXPECT(co_sign(-4) == -1 && co_sign(0.0) == 0 && co_sign(7u) == 1 && co_sign(f16(-2)) == -1);
  EXPECT(co_isfinite(1e300) && co_isfinite(3) && !co_isfinite(NAN) && !co_isfinite(f16(1e9)));
  EXPECT(co_pow(2, 3.0f) == 8 && co_fma(2, f16(3), 1.0) == 7 && co_sqrt(s64(9)) == 3);
  static_assert(std::is_same_v<decltype(co_real(s64(1))), float>);
  static_assert(std::is_same_v<decltype(co_atan2(1.0f, 1.0)), double>);
  static_assert(std::is_same_v<decltype(co_exp(bf16())), float>);
  for (long double x = -37; x < 9; x += 0.0625L + 0x1p-20L) {
    const auto close = [](double got, long double wanted) {
      return std::fabs(got / wanted - 1) < 1e-14;
    };
    EXPECT(close(co_gelu(double(x)), x * std::erfc(-x * std::sqrt(0.5L)) / 2));
    EXPECT(close(co_sigmoid(double(x)), 1 / (1 + std::exp(-x))));
    EXPECT(close(co_softplus(double(x)), std::log1p(std::exp(x))));
  }
}

int main() {
  views();
  random_fills();
  halves();
  exact_maths();
  return verdict();
}
