// What the bridge and a library of kernels exchange. The user's -D macros are live here, hence the
// prefix on every name.
#pragma once

#include <cstddef>
#include <cstdint>

#define CHOREO_JIT_EXPORT extern "C" __attribute__((__visibility__("default")))

namespace choreo::detail {
struct co_caller;
}

constexpr int co_jit_max_rank = 8;

struct co_jit_value {
  void* co_elements;
  std::int64_t co_extents[co_jit_max_rank];
  std::int64_t co_strides[co_jit_max_rank];  // in elements, and only set if `co_is_strided`
  bool co_is_strided;
  std::int64_t co_integer;
  double co_real;
};

enum co_jit_outcome {
  co_jit_nothing,
  co_jit_bool,
  co_jit_signed,
  co_jit_unsigned,
  co_jit_real,
  co_jit_buffer,
  co_jit_several,    // `co_owner` is an array of `co_rank` results.
  co_jit_borrowed,   // `co_owner` is the array that the caller lent for the result.
  co_jit_postponed,  // Nothing has run, as earlier kernels have something to report first.
  // From here on, in the order of FAILURES in function.py.
  co_jit_failed_check,
  co_jit_exception,
  co_jit_no_memory,
  co_jit_foreign_result,
};

struct co_jit_result {
  co_jit_outcome co_outcome;
  co_jit_value co_value;
  int co_rank;
  std::size_t co_bytes;
  char* co_message;  // of a failure: from malloc, or null
  void* co_owner;    // of a buffer's elements, until co_release(co_owner)
  void (*co_release)(void*);
};

// There is no caller on the CPU.
using co_jit_entry = void (*)(const co_jit_value*, co_jit_result*, choreo::detail::co_caller*);
