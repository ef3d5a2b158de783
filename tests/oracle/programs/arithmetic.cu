// Evaluates the same expressions on the host and in a kernel. For the small floats, the host runs
// NVIDIA's software conversions, and the kernel the instructions.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>

#include "check.h"

#define ANY __host__ __device__
#ifdef __CUDA_ARCH__
#define EITHER(on_device, on_host) (on_device)
#else
#define EITHER(on_device, on_host) (on_host)
#endif

constexpr int kInputs = 20000, kMostResults = 256;

struct Results {
  struct {
    uint64_t bits;
    double approximately;
    int line;
  } entries[kMostResults];
  int count = 0;

  template <class T>
  ANY void same(int line, T value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    entries[count++] = {value != value ? 1 : bits, 0, line};
  }
  ANY void near(int line, double value) { entries[count++] = {0, value, line}; }
};
#define SAME(...) results.same(__LINE__, __VA_ARGS__)
#define NEAR(...) results.near(__LINE__, __VA_ARGS__)

template <class T>
ANY T from_bits(uint64_t bits) {
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
ANY void integers(Results& results, T a, T b) {
  const int count = b & (8 * sizeof(T) - 1);
  SAME(T(a + b));
  SAME(T(a - b));
  SAME(T(uint64_t(a) * uint64_t(b)));
  SAME(T(b == 0 || b == T(-1) ? 0 : a / b));
  SAME(T(b == 0 || b == T(-1) ? 0 : a % b));
  SAME(T(a / 7));
  SAME(T(a >> count));
  SAME(T(uint64_t(a) << count));
  SAME(T(a < b ? a : b));
  SAME(T((a & ~b) ^ (a >> 3 & 31)));
  SAME(int64_t(a));
  SAME(float(a));
  SAME(double(a));
}

ANY void bit_operations(Results& results, uint64_t x, uint64_t y) {
  const uint32_t a = uint32_t(x), b = uint32_t(y);
  const unsigned __int128 wide = (unsigned __int128)x * y + ((unsigned __int128)y << 64 | x);
  SAME(uint64_t(wide >> 64));
  SAME(EITHER(__popcll(x), __builtin_popcountll(x)));
  SAME(EITHER(__clz(a), a ? __builtin_clz(a) : 32));
  SAME(EITHER(__ffsll(x), __builtin_ffsll(x)));
  SAME(EITHER(__byte_perm(a, 0, 0x0123), __builtin_bswap32(a)));
  SAME(EITHER(__funnelshift_l(a, b, b), uint32_t((y << 32 | a) << b % 32 >> 32)));
  SAME(EITHER(__mulhi(a, b), int(int64_t(int(a)) * int(b) >> 32)));
  SAME(EITHER(__usad(a, b, 1), (a > b ? a - b : b - a) + 1));
  SAME(EITHER(__dp4a(a, 0x01000200u, 5u), (a >> 24) + 2 * (a >> 8 & 255) + 5));
}

template <class Formula>
float rounded(int mode, Formula formula) {
  std::fesetround(mode);
  const volatile float result = formula();
  std::fesetround(FE_TONEAREST);
  return result;
}

ANY void floats(Results& results, float a, float b, double x, double y) {
  SAME(a + b);
  SAME(a / b);
  SAME(fmaf(a, b, a));
  SAME(sqrtf(a));
  SAME(x * y);
  SAME(x / y);
  SAME(float(x));
  SAME(fmodf(a, b));
  SAME(rintf(a));
  SAME(floor(x));
  SAME(copysignf(a, b));
  SAME(!(a >= b));
  SAME(int(fabsf(a) < 2e9f ? a : 0));
  SAME(EITHER(__fadd_rd(a, b), rounded(FE_DOWNWARD, [&] { return *(volatile float*)&a + b; })));
  SAME(EITHER(__double2float_ru(x),
              rounded(FE_UPWARD, [&] { return float(*(volatile double*)&x); })));
  NEAR(fmaxf(a, b));
  NEAR(expf(a));
  NEAR(logf(a));
  NEAR(sinf(a));
  NEAR(tanhf(a));
  NEAR(exp(x));
  NEAR(cos(x));
  NEAR(pow(x, y));
}

ANY void small_floats(Results& results, float a, float b, uint64_t bits) {
  const __half2 halves = from_bits<__half2>(bits), others = from_bits<__half2>(bits >> 32);
  const __nv_bfloat162 brains = from_bits<__nv_bfloat162>(bits);
  SAME(__float2half_rn(a));
  SAME(__float2half_rz(a));
  SAME(__float2half_rd(a));
  SAME(__floats2half2_rn(a, b).y);
  SAME(__float2bfloat16_rn(a));
  SAME(__float2bfloat16_ru(a));
  SAME(__floats2bfloat162_rn(a, b).y);
  SAME(__half2float(halves.x));
  SAME(__half2int_rz(halves.x));
  SAME(__int2half_rn(int(bits) >> 14));
  SAME(__hadd2(halves, others).y);
  SAME(__hmul(halves.x, others.x));
  SAME(__hmax(halves.x, others.x));
  SAME(__hlt(halves.x, others.x));
  SAME(__hgeu2(halves, others).y);
  SAME(__hmul(brains.x, brains.y));
  SAME(__hneg2(brains).y);
  SAME(__nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E4M3));
  SAME(__nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E5M2));
  SAME(__half2(__nv_cvt_fp8x2_to_halfraw2(uint16_t(bits), __NV_E4M3)).y);
  SAME(__half2(__nv_cvt_fp8x2_to_halfraw2(uint16_t(bits), __NV_E5M2)).x);
}

struct Input {
  uint64_t m, n;
  double x, y;
};

ANY void evaluate(Results& results, Input in) {
  results.count = 0;
  integers<int8_t>(results, in.m, in.n);
  integers<uint16_t>(results, in.m, in.n);
  integers<int32_t>(results, in.m, in.n);
  integers<uint32_t>(results, in.m, in.n);
  integers<int64_t>(results, in.m, in.n);
  integers<uint64_t>(results, in.m, in.n);
  bit_operations(results, in.m, in.n);
  floats(results, float(in.x), float(in.y), in.x, in.y);
  small_floats(results, float(in.x), float(in.y), in.m);
}

__global__ void evaluate_all(Results* results, const Input* inputs) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  evaluate(results[i], inputs[i]);
}

std::mt19937_64 random_bits;

uint64_t some_integer() {
  const uint64_t bits = random_bits() >> (random_bits() % 2 ? 0 : random_bits() % 64);
  return random_bits() % 2 ? bits : -bits;
}

// Few digits make ties common.
double some_real() {
  const double special[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 448, 464, 65520, 1e-40, 3.4e38};
  if (random_bits() % 8 == 0) return special[random_bits() % std::size(special)];
  const int digits = 1 + random_bits() % (random_bits() % 2 ? 13 : 53);
  return std::ldexp(double(int64_t(random_bits()) >> (64 - digits)),
                    int(random_bits() % 48) - 26 - digits);
}

int main() {
  Input* inputs;
  Results *found, wanted;
  cudaMallocManaged(&inputs, kInputs * sizeof *inputs);
  cudaMallocManaged(&found, kInputs * sizeof *found);
  for (int i = 0; i < kInputs; ++i)
    inputs[i] = {some_integer(), some_integer(), some_real(), some_real()};
  evaluate_all<<<kInputs / 100, 100>>>(found, inputs);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  bool reported[kMostResults] = {};
  for (int i = 0; i < kInputs; ++i) {
    evaluate(wanted, inputs[i]);
    for (int k = 0; k < wanted.count; ++k) {
      const auto &ours = found[i].entries[k], &theirs = wanted.entries[k];
      const double x = ours.approximately, y = theirs.approximately;
      const bool close =
          x == y || (x != x && y != y) || std::fabs(x - y) < 1e-6 * std::fabs(y) + 1e-37;
      if (reported[k] || (close && ours.bits == theirs.bits)) continue;
      reported[k] = true;
      printf("line %d on %lx, %lx, %a, %a: %lx and %a, not %lx and %a\n", theirs.line, inputs[i].m,
             inputs[i].n, inputs[i].x, inputs[i].y, ours.bits, x, theirs.bits, y);
    }
  }
  puts("done");
}
