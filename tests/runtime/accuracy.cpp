// Prints the largest error of each f32 function, in ulp, against the C library in double.
// The argument is the step between the bit patterns tried: 1 tries every float.
#include "expect.h"

double ulp_error(float got, double wanted) {
  const float rounded = float(wanted);
  if (std::isnan(wanted) || std::isnan(got)) return std::isnan(wanted) == std::isnan(got) ? 0 : 1e9;
  if (std::signbit(got) != std::signbit(wanted)) return 1e9;
  if (got == rounded && std::isinf(got)) return 0;
  const double finite = std::isinf(got) ? std::copysign(0x1p128, got) : got;
  const int exponent = std::clamp(wanted == 0 ? -126 : std::ilogb(wanted), -126, 127);
  return std::fabs(finite - wanted) / std::ldexp(1.0, exponent - 23);
}

template <class Function>
__attribute__((noinline)) void apply(Function function, const float* __restrict x,
                                     float* __restrict y, size_t count) {
  for (size_t i = 0; i < count; ++i) y[i] = function(x[i]);
}

template <class Function>
void sweep(const char* name, u64 step, Function function, double (*reference)(double)) {
  std::vector<float> x, y;
  for (const float special :
       {0.0f, 0x1p-149f, 0x1p-126f, 0.49999997f, 0.5f, 1.0f, 2.5f, 88.72283f, 88.72284f, 89.41598f,
        103.9f, 128.0f, 149.0f, 150.0f, 8388609.0f, 0x1.f37c8ap95f, 0x1.fffffep127f, INFINITY, NAN})
    x.insert(x.end(), {special, -special});
  double worst = 0;
  float worst_at = 0;
  for (u64 bits = 0; bits >> 32 == 0; x.clear()) {
    for (; x.size() < 4096 && bits >> 32 == 0; bits += step)
      x.push_back(co_impl::float_of(u32(bits)));
    y.resize(x.size());
    apply(function, x.data(), y.data(), x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      const double error = ulp_error(y[i], reference(x[i]));
      if (error > worst) worst = error, worst_at = x[i];
    }
  }
  std::printf("%s %.2f %.9g\n", name, worst, worst_at);
}

#define SWEEP(name, reference) \
  sweep(#name, step, [](float x) { return co_##name(x); }, [](double x) { return reference; })

int main(int argc, char** argv) {
  const u64 step = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1;
  SWEEP(exp, std::exp(x));
  SWEEP(exp2, std::exp2(x));
  SWEEP(expm1, std::expm1(x));
  SWEEP(log, std::log(x));
  SWEEP(log2, std::log2(x));
  SWEEP(erf, std::erf(x));
  SWEEP(log1p, std::log1p(x));
  SWEEP(tanh, std::tanh(x));
  SWEEP(sinh, std::sinh(x));
  SWEEP(cosh, std::cosh(x));
  SWEEP(sin, std::sin(x));
  SWEEP(cos, std::cos(x));
  SWEEP(sigmoid, 1 / (1 + std::exp(-x)));
  SWEEP(softplus, std::fmax(x, 0) + std::log1p(std::exp(-std::fabs(x))));
  SWEEP(gelu, x < -100 ? -0.0 : x * std::erfc(-x / std::sqrt(2.0)) / 2);
  SWEEP(rsqrt, 1 / std::sqrt(x));
  SWEEP(round, std::round(x));
}
