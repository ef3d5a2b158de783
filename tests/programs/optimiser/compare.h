// Inputs hold small integers, so that every order of summing gives the same floats.
#pragma once

template <class T = f32, class... Sizes>
auto numbers(Sizes... sizes) {
  static std::minstd_rand random;
  auto data = make_spandata<T>(sizes...);
  for (size_t i = 0; i < data.element_count(); ++i) data.data()[i] = T(int(random() % 17) - 8);
  return data;
}

// `expected` gives an element from its row and its column.
template <class Matrix, class Expected>
void compare(const char* name, const Matrix& actual, Expected expected) {
  const size_t columns = actual.shape()[actual.rank() - 1];
  for (size_t i = 0; i < actual.element_count(); ++i) {
    if (actual.data()[i] == expected(int(i / columns), int(i % columns))) continue;
    std::cout << name << " of " << actual.shape() << " differs at element " << i << "\n";
    std::exit(1);
  }
}
