// Prints the speeds of the matrix product and of the fibers that docs/runtime.md gives.
#include "expect.h"

template <class Action>
double best_nanoseconds(int repeat, Action action) {
  double best = INFINITY;
  for (int round = 0; round < 50; ++round) best = std::min(best, timing(action, {1, repeat, true}));
  return best * 1e6;
}

template <int M, int N, int K, class Sum, class T>
void product(const char* type) {
  auto a = make_spandata<T>(M, K), b = make_spandata<T>(N, K);
  auto c = make_spandata<Sum>(M, N);
  a.fill_random(-1, 1), b.fill_random(-1, 1);
  const double spent = best_nanoseconds(20000000 / (M * N * K), [&] {
    multiply_add<M, N, K>(c.data(), a.data(), K, 1, b.data(), K, 1);
  });
  std::printf("%s %dx%dx%d: %.0f GFLOP/s\n", type, M, N, K, 2.0 * M * N * K / spent);
}

int main() {
  product<64, 256, 64, f32, f16>("f16");
  product<64, 256, 16, f32, f16>("f16");
  product<16, 16, 16, f32, f16>("f16");
  product<64, 256, 128, f32, f8>("e4m3");
  product<64, 256, 128, s32, s8>("s8");
  int turn = 0;
  const auto alternate = [&](int team) {
    for (int round = 0; round < 1000; ++round, turn ^= 1)
      wait_until([&] { return turn == team; }, [] { return co_waiting("speed.cpp"); });
  };
  const double spent = best_nanoseconds(10, [&] { run_concurrently_n(2, alternate); });
  std::printf("a switch of fibers: %.0f ns\n", spent / 2000);
}
