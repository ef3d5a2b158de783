// multiply_add against three plain loops, on numbers for which every order of summing is exact.
#include "expect.h"

struct Strides {
  s64 outer, k;
};

// Exactly as large as the operand, so that AddressSanitizer sees any read beyond it.
template <class T>
struct Operand {
  Operand(int outer, int depth, Strides given) : strides(given) {
    const s64 reach = (outer - 1) * std::abs(strides.outer);
    elements.resize(size_t(reach + (depth - 1) * strides.k + 1));
    for (T& element : elements)
      element = T(std::is_integral_v<T> ? between(0, 255) : between(-7, 7));
    first = elements.data() + (strides.outer < 0 ? reach : 0);
  }
  double at(int outer, int k) const { return double(first[outer * strides.outer + k * strides.k]); }

  Strides strides;
  std::vector<T> elements;
  const T* first;
};

template <int M, int N, int K, class Sum, class A, class B = A>
void every_layout() {
  const auto layouts = [](s64 outer) {
    return std::array<Strides, 5>{{{K, 1}, {1, outer + 3}, {2 * K + 1, 2}, {-K - 1, 1}, {0, 1}}};
  };
  for (const int pair : {0, 1, 10, 11, 23, 32, 44}) {
    const Operand<A> a(M, K, layouts(M)[pair / 10]);
    const Operand<B> b(N, K, layouts(N)[pair % 10]);
    std::vector<Sum> sums(M * N + 1);
    for (int i = 0; i <= M * N; ++i) sums[i] = Sum(i);
    multiply_add<M, N, K>(sums.data() + 1, a.first, a.strides.outer, a.strides.k, b.first,
                          b.strides.outer, b.strides.k);
    int wrong = sums[0] != 0;
    for (int i = 0; i < M * N; ++i) {
      double wanted = i + 1;
      for (int k = 0; k < K; ++k) wanted += a.at(i / N, k) * b.at(i % N, k);
      wrong += double(sums[i + 1]) != wanted;
    }
    EXPECT(wrong == 0);
  }
}

// Subnormals, infinities and NaN too.
template <class T, int K>
void every_value_is_decoded() {
  using Bits = co_impl::Word<sizeof(T)>;
  for (int start = 0; start < 1 << 8 * sizeof(T); start += 8) {
    T a[8 * K] = {}, b[8 * K] = {};
    for (int i = 0; i < 8; ++i) {
      a[i * K + i % 4] = co_impl::reinterpret<T>(Bits(start + i));
      b[i * K + i % 4] = T(1.0f);
    }
    float c[8 * 8] = {};
    multiply_add<8, 8, K>(c, a, K, 1, b, K, 1);
    for (int i = 0; i < 8; ++i) {
      const float wanted = float(a[i * K + i % 4]);
      EXPECT(std::isnan(wanted) ? std::isnan(c[i * 9]) : c[i * 9] == wanted);
    }
  }
}

void integers_are_exact_and_wrap() {
  const u8 large[1] = {255};
  std::vector<s32> c(64, INT32_MAX);
  multiply_add<8, 8, 1028>(c.data(), large, 0, 0, large, 0, 0);
  EXPECT(c == std::vector<s32>(64, INT32_MIN + 1028 * 255 * 255 - 1));
}

int main() {
  every_layout<64, 88, 64, float, f16>();
  every_layout<8, 8, 4, float, f16>();
  every_layout<16, 40, 136, float, bf16>();
  every_layout<16, 16, 16, float, float>();
  every_layout<16, 16, 32, float, f8_e4m3, f8_e5m2>();
  every_layout<16, 24, 32, s32, s8, u8>();
  every_layout<8, 24, 12, double, double>();
  every_value_is_decoded<f16, 4>();
  every_value_is_decoded<f16, 16>();
  every_value_is_decoded<bf16, 16>();
  every_value_is_decoded<f8_e4m3, 16>();
  every_value_is_decoded<f8_e5m2, 16>();
  integers_are_exact_and_wrap();
  return verdict();
}
