#include <iostream>

#include "blur.h"

int main() {
  auto image = choreo::make_spandata<float>(4, 100);
  for (int row = 0; row < 4; ++row)
    for (int column = 0; column < 100; ++column) image[row][column] = float(row * column);

  const auto blurred = blur(image);
  std::cout << blurred.shape() << ", ending in " << blurred[3][97] << "\n";
}
