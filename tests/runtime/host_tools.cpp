// Timing, checks, verifiers and sparse matrices. An argument names a way to abort.
#include <thread>

#include "expect.h"

// Programs have their own, which must neither clash nor lose.
template <class T>
T from_f32(float x) {
  return T(x + 1);
}
template <class T>
float to_f32(T x) {
  return float(x) + 1;
}
template <class T>
void fill_random(T*, size_t, float, float) {}
struct SparsePolicy {};

void views_and_fills() {
  const u8 bytes[2] = {0x38, 0xc0};
  const spanned_view<f8, 2> quarters = make_spanview<f8_e4m3, 2>(bytes, {1, 2});
  EXPECT(quarters[0][0] == 1 && quarters[0][1] == -2);
  half halves[4];
  void* const untyped = halves;
  make_spanview<bf16, 1>(halves, {4}).fill(2.0f);
  EXPECT(float(make_spanview<const bf16, 2>(untyped, {2, 2})[1][1]) == 2);

  f8 values[400];
  croq::fill(values, values + 400, 3.0f);
  utils::fill_random(values, 399, -1, 1);
  const auto [least, most] = std::minmax_element(values, values + 399);
  EXPECT(values[399] == 3 && *least >= -1 && *least < -0.8 && *most > 0.8 && *most < 1);
  using namespace std;
  string words[2];
  fill(words, words + 2, "word");
  EXPECT(words[1] == "word" && !ifstream("").is_open());
}

void timings() {
  int calls = 0;
  const auto count = [](int& counter, int step) { return counter += step; };
  timing(count, TimerOption(), calls, 2);
  EXPECT(calls == 220);
  timing(count, {0, 0, false}, calls, 1);
  EXPECT(calls == 221);
  calls = 0;
  const auto sleep = [&] {  // Only the warm-up is slow.
    std::this_thread::sleep_for(std::chrono::milliseconds(calls++ ? 2 : 500));
  };
  const double mean = timing(sleep, {1, 4, true});
  EXPECT(mean >= 2 && mean < 120);
}

void verifiers(const std::string& mode) {
  auto a = make_spandata<f8>(32, 12), b = make_spandata<f8>(48, 12),
       flipped = make_spandata<f8>(12, 48);
  auto c = make_spandata<f32>(32, 48);
  a.fill_random(-2, 2), b.fill_random(-2, 2);
  for (int i = 0; i < 32; ++i)
    for (int j = 0; j < 48; ++j)
      for (int k = 0; k < 12; ++k) c[i][j] += a[i][k] * (flipped[k][j] = b[j][k]);
  c[28][42] += mode == "subset" ? 0.6f : 0.4f;
  if (mode == "nan") c[0][0] = NAN;
  if (mode == "shapes") verify_matmul_row_col_subset(a, b, c, 0.5f, 0);
  verify_matmul_row_row_subset(a, b.view(), c, 0.5f, 0);
  verify_matmul_row_col_sampled(a, flipped, c, {10000, 0.5f, 0, false});
  if (mode == "sampled") c[31][47] += 100;
  verify_matmul_row_row_sampled(a.view(), b, c);
  verify_spmm_sampled(a, b, c);
  c[1][1] = 1e9;  // off the grid
  verify_matmul_row_col_subset(a, flipped, c, 0.5f, 0, 16, 24);
  if (mode == "every") verify_spmm_sampled(a, b, c, {10000, 1, 0, false});
}

template <class T, class Meta, class Policy>
void sparse(size_t covered) {
  std::mt19937 generator(3);
  auto dense = make_spandata<T>(40, 64), packed = make_spandata<T>(40, 32);
  auto meta = make_spandata<Meta>(40, 64 / covered);
  Policy::init_structured_sparse_A(dense, generator);
  Policy::encode(dense, packed, meta);
  auto decoded = make_spandata<T>(40, 64);
  std::map<unsigned, int> codes;
  for (size_t column = 0; column < 40 * 64; column += 4) {
    const unsigned code = meta.data()[column / covered] >> column % covered & 15;
    ++codes[code];
    decoded.data()[column + code % 4] = packed.data()[column / 2];
    decoded.data()[column + code / 4] = packed.data()[column / 2 + 1];
    EXPECT(code % 4 < code / 4);
  }
  EXPECT(decoded == dense && codes.size() == 6);
  EXPECT(std::all_of(packed.data(), packed.data() + 40 * 32,
                     [](T x) { return x != 0 && x >= -1 && x <= 1; }));
}

void sparse_layout(const std::string& mode) {
  using Policy = utils::SparsePolicyWGMMA<f32>;
  const f32 row[32] = {0, 5, 0, 7, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0};
  auto dense = copy_as_spanned<2>(row, {1, 32}), packed = make_spandata<f32>(1, 16);
  auto bytes = make_spandata<u8>(1, 4);
  auto words = make_spandata<u32>(1, 1), again = make_spandata<u32>(1, 1);
  if (mode == "dense") dense[0][0] = 1;
  Policy::encode(dense, packed, bytes);
  EXPECT(packed[0][0] == 5 && packed[0][1] == 7 && packed[0][3] == 2 && packed[0][7] == 9);
  Policy::prepack(bytes, words);
  utils::prepack_v2_fp8_reorder(words, again);
  EXPECT(again[0][0] == 0x4444844d);
  std::mt19937 generator;
  Policy::init_structured_sparse_A_ones(dense, generator, false, 1, 3);
  Policy::encode(dense, packed, bytes);
  Policy::prepack_v2(bytes, words);
  utils::prepack_v2_16bit_reorder(words, again);
  EXPECT(again[0][0] == 0xdddddddd && dense[0][29] == 1 && dense[0][30] == 0);
}

int main(int count, char** arguments) {
  const std::string mode = count > 1 ? arguments[1] : "";
  runtime_check(mode != "check", "as " + mode);
  abend_true(mode == "status" ? 2 : 0);
  EXPECT(from_f32<float>(1) == 2 && to_f32(1) == 2 && utils::from_f32<float>(1) == 1);
  const float singles[] = {1.5f};
  f16 halves[1];
  std::transform(singles, singles + 1, halves, choreo::from_f32<f16>);
  EXPECT(halves[0] == 1.5f && std::is_empty_v<SparsePolicy>);
  views_and_fills();
  verifiers(mode);
  sparse_layout(mode);
  sparse<f16, u32, utils::SparsePolicyK16<f16>>(16);
  sparse<bf16, u32, utils::SparsePolicyK32<bf16>>(32);
  sparse<f8, u8, utils::SparsePolicy<f8, u8>>(8);
  timings();
  return verdict();
}
