// Rows of conversions and look-ups give what one element at a time does.
#include "expect.h"

template <class T>
bool same(T a, T b) {
  return std::isnan(float(a)) ? std::isnan(float(b)) : std::memcmp(&a, &b, sizeof a) == 0;
}

// Every 16-bit value, and the floats on and around each halfway point.
template <class Half>
void conversions() {
  std::vector<Half> halves(1 << 16), narrowed(5 << 16);
  std::vector<float> widened(halves.size()), floats;
  for (size_t bits = 0; bits < halves.size(); ++bits) halves[bits].bits = u16(bits);
  co_convert(widened.data(), halves.data(), s64(halves.size()));
  const u32 half_step = std::is_same_v<Half, f16> ? 1 << 12 : 1 << 15;
  for (size_t i = 0; i < halves.size(); ++i) {
    EXPECT(same(widened[i], float(halves[i])));
    const float next = float(halves[(i + 1) % halves.size()]);
    floats.push_back(widened[i] / 2 + next / 2);
    for (u32 step : {0u, half_step - 1, half_step, half_step + 1})
      floats.push_back(co_impl::float_of(co_impl::bits_of(widened[i]) + step));
  }
  for (s64 at = 0, count, total = s64(floats.size()); at < total; at += count) {
    count = std::min(between(1, 70), total - at);
    co_convert(narrowed.data() + at, floats.data() + at, count);
  }
  for (size_t i = 0; i < floats.size(); ++i) EXPECT(same(narrowed[i], Half(floats[i])));
}

// Indices that rise slowly, that just leave a window, that fall, and that reach the last element.
template <int Scale, class From, class To = s32>
void gathers() {
  for (int trial = 0; trial < 400; ++trial) {
    const s64 count = between(0, 70), offset = between(-5, 5), rise = between(0, 9);
    std::vector<s32> indices;
    for (s64 i = 0, index = 200; i < count; ++i)
      indices.push_back(s32(index += between(trial % 5 ? 0 : -1, rise)));
    const s64 largest = count ? *std::max_element(indices.begin(), indices.end()) : 9;
    std::vector<From> source(size_t(offset + Scale * largest + between(1, 3)));
    for (From& each : source) each = From(between(-40000, 40000));
    std::vector<To> row(size_t(count) + 1, To(77));
    co_gather<Scale>(row.data(), source.data(), s64(source.size()), offset, indices.data(), count);
    for (s64 i = 0; i < count; ++i) EXPECT(row[i] == To(source[offset + Scale * indices[i]]));
    EXPECT(row.back() == To(77));
  }
}

int main() {
  conversions<f16>();
  conversions<bf16>();
  gathers<1, u8>();
  gathers<3, u8>();
  gathers<1, s8>();
  gathers<4, s8>();
  gathers<1, u16>();
  gathers<2, s16>();
  gathers<1, float, float>();
  return verdict();
}
