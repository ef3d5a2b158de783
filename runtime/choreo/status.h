// Checks in host code that end the program, and the streams that it passes to Choreo functions.
#pragma once

#include "report.h"

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

namespace choreo {
namespace detail {

#ifdef __CUDACC__
using stream = cudaStream_t;
#else
using stream = void*;
#endif

namespace co_impl {

// Whichever CUDA runtime declared the type of `status` also has its text.
template <class Status>
auto status_text(Status status, int) -> decltype(cudaGetErrorString(status)) {
  return cudaGetErrorString(status);
}
template <class Status>
const char* status_text([[maybe_unused]] Status status, long) {
#ifdef __CUDACC__
  if constexpr (std::is_integral_v<Status>) return cudaGetErrorString(cudaError_t(status));
#endif
  return "failure";
}

}  // namespace co_impl
}  // namespace detail

template <class Status>
void abend_true(Status status) {
  const int number = static_cast<int>(status);
  if (number == 0) return;
  detail::co_impl::flush_output();
  std::fprintf(stderr, "CUDA error %d: %s\n", number, detail::co_impl::status_text(status, 0));
  std::abort();
}

template <class Condition>
CHOREO_SCALAR void runtime_check(const Condition& condition, const char* message) {
  choreo::choreo_assert(condition, message);
}
template <class Condition>
void runtime_check(const Condition& condition, const std::string& message) {
  choreo::choreo_assert(condition, message);
}

}  // namespace choreo
