// A warp's matrix product, and how its registers hold the matrices. mma.sync and wgmma share it.
#pragma once

#include "ptx/decoder.h"

namespace oracle {

// d[m x n] = a[m x k] b[k x n] + c. In a sparse product, a holds two of every four columns.
struct Product {
  static constexpr int kMostRows = 16, kMostColumns = 256, kMostDepth = 64;

  struct Factors {
    double a[kMostRows][kMostDepth], b[kMostDepth][kMostColumns];
  };

  // Takes the shape and the types of d, a and b. A wgmma's m is that of one warp.
  Product(Decoder& d, bool sparse);

  int stored_depth() const { return is_sparse ? k / 2 : k; }
  void require_registers(const std::vector<Reg>& registers, int elements, const Type& type) const;

  void read_a(Warp& warp, const std::vector<Reg>& registers, Factors& into) const;
  void read_b(Warp& warp, const std::vector<Reg>& registers, Factors& into) const;
  void spread_sparse_a(Warp& warp, Reg metadata, int selector, Factors& factors) const;
  // Sums are exact as far as a double goes, and rounded once. Without `c`, it counts as zero.
  void multiply(Warp& warp, const Factors& factors, const std::vector<Reg>* c,
                const std::vector<Reg>& d) const;

  int m = 0, n = 0, k = 0;
  Type d_type, a_type, b_type, c_type;
  bool is_sparse, saturates;
};

}  // namespace oracle
