// What the programs of this folder check their results with.
#pragma once

// Whole numbers in [-range, range]: every product and sum is exact, in any order.
template <typename T>
spanned_data<T, 2> matrix(int rows, int columns, unsigned seed, int range) {
  auto m = make_spandata<T>(rows, columns);
  std::mt19937 draw(seed);
  for (int i = 0; i < rows * columns; ++i) m.data()[i] = T(float(int(draw() % (2 * range + 1)) - range));
  return m;
}

template <typename T>
float at(const spanned_data<T, 2>& m, int i, int j) { return to_f32(m.data()[i * m.shape()[1] + j]); }

// Row i of a times row j of b, over `count` columns from `first` on.
template <typename T>
float dot(const spanned_data<T, 2>& a, int i, const spanned_data<T, 2>& b, int j, int first, int count) {
  float sum = 0;
  for (int k = first; k < first + count; ++k) sum += at(a, i, k) * at(b, j, k);
  return sum;
}

template <typename T, typename Want>
void expect(const char* what, const spanned_data<T, 2>& got, Want want) {
  int wrong = 0;
  for (int i = 0; i < int(got.shape()[0]); ++i)
    for (int j = 0; j < int(got.shape()[1]); ++j)
      if (at(got, i, j) != float(want(i, j)) && ++wrong <= 3)
        std::printf("%s: [%d][%d] is %g, not %g\n", what, i, j, at(got, i, j), float(want(i, j)));
  if (wrong) std::printf("%s: %d wrong\n", what, wrong);
  else std::printf("%s: ok\n", what);
}
