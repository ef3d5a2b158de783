// Spot checks of a matrix product. A wrong element aborts the program.
#pragma once

#include "spanned.h"

namespace choreo {

struct SampledVerifierConfig {
  std::size_t num_samples = 512;
  float base_tol = 1;
  float rel_tol = 0.01f;
  bool verbose = false;
};

namespace detail {

namespace co_impl {

enum class Layout { row_row, row_col };

template <class A, class B, class C>
class ProductCheck {
 public:
  ProductCheck(Layout layout, const co_matrix<A>& a, const co_matrix<B>& b, const co_matrix<C>& c,
               float base, float relative)
      : rows(c.shape()[0]),
        columns(c.shape()[1]),
        depth(a.shape()[1]),
        b_stride_j(layout == Layout::row_row ? depth : 1),
        b_stride_k(layout == Layout::row_row ? 1 : columns),
        left(a.data()),
        right(b.data()),
        result(c.data()),
        base_tol(base),
        rel_tol(relative) {
    const auto wanted =
        layout == Layout::row_row ? mdspan<2>(columns, depth) : mdspan<2>(depth, columns);
    choreo_assert(a.shape()[0] == rows && b.shape() == wanted,
                  "verify: the shapes of a, b and c are not those of a product");
  }

  void grid(size_t wanted_rows, size_t wanted_columns) const {
    const size_t down = greater(rows / greater(wanted_rows, 1), 1);
    const size_t across = greater(columns / greater(wanted_columns, 1), 1);
    for (size_t i = 0; i < rows; i += down)
      for (size_t j = 0; j < columns; j += across) element(i, j);
  }

  // The rows rise evenly to the last; steps of the golden ratio keep the columns apart.
  void sample(size_t count, bool verbose) const {
    if (count >= rows * columns) {
      count = rows * columns;
      grid(rows, columns);
    } else if (count > 0) {
      for (size_t n = 0; n + 1 < count; ++n)
        element(n * rows / (count - 1), size_t(u64(u32(n * 0x9e3779b9u)) * columns >> 32));
      element(rows - 1, columns - 1);
    }
    if (verbose) co_print("verified ", count, " of ", rows * columns, " elements\n");
  }

 private:
  void element(size_t i, size_t j) const {
    float wanted = 0;
    for (size_t k = 0; k < depth; ++k)
      wanted += float(left[i * depth + k]) * float(right[j * b_stride_j + k * b_stride_k]);
    const float found = float(result[i * columns + j]);
    const float tolerance = base_tol + rel_tol * std::fabs(wanted);
    if (std::fabs(found - wanted) <= tolerance) return;
    char message[160];
    std::snprintf(message, sizeof message, "verify: c[%zu][%zu] is %g, not %g within %g", i, j,
                  double(found), double(wanted), double(tolerance));
    abort_with(message, nullptr, 0);
  }

  size_t rows, columns, depth, b_stride_j, b_stride_k;
  const A* left;
  const B* right;
  const C* result;
  float base_tol, rel_tol;
};

}  // namespace co_impl
}  // namespace detail

#define CHOREO_VERIFIERS(layout, subset, sampled)                                                 \
  template <class A, class B, class C>                                                            \
  void subset(const detail::co_matrix<A>& a, const detail::co_matrix<B>& b,                       \
              const detail::co_matrix<C>& c, float base_tol, float rel_tol, std::size_t rows = 8, \
              std::size_t columns = 8) {                                                          \
    using namespace detail::co_impl;                                                              \
    ProductCheck<A, B, C>(Layout::layout, a, b, c, base_tol, rel_tol).grid(rows, columns);        \
  }                                                                                               \
  template <class A, class B, class C>                                                            \
  void sampled(const detail::co_matrix<A>& a, const detail::co_matrix<B>& b,                      \
               const detail::co_matrix<C>& c, const SampledVerifierConfig& config = {}) {         \
    using namespace detail::co_impl;                                                              \
    ProductCheck<A, B, C>(Layout::layout, a, b, c, config.base_tol, config.rel_tol)               \
        .sample(config.num_samples, config.verbose);                                              \
  }
CHOREO_VERIFIERS(row_row, verify_matmul_row_row_subset, verify_matmul_row_row_sampled)
CHOREO_VERIFIERS(row_col, verify_matmul_row_col_subset, verify_matmul_row_col_sampled)
#undef CHOREO_VERIFIERS

// `a` is the dense matrix, zeros included.
template <class A, class B, class C>
void verify_spmm_sampled(const detail::co_matrix<A>& a, const detail::co_matrix<B>& b,
                         const detail::co_matrix<C>& c, const SampledVerifierConfig& config = {}) {
  choreo::verify_matmul_row_row_sampled(a, b, c, config);
}

}  // namespace choreo
