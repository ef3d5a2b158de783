// Failed checks, warnings and `print`.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <iostream>
#include <stdexcept>
#include <string>

#include "narrow_floats.h"

namespace choreo {

class check_failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

struct co_once {
  bool done = false;
};

namespace co_impl {

// Part of a message. It holds numbers by value, so that the variables they come from can stay in
// registers.
struct Piece {
  enum Kind { text_kind, signed_kind, unsigned_kind, real_kind } kind;
  u64 bits;  // the number, or the length of the text
  const char* text;
};
using Pieces = std::initializer_list<Piece>;

template <class T>
CHOREO_INLINE Piece piece_of(const T& value) {
  if constexpr (std::is_array_v<T>) {
    return {Piece::text_kind, sizeof value - 1, value};
  } else if constexpr (std::is_pointer_v<T>) {
    return {Piece::text_kind, std::strlen(value), value};
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? piece_of("true") : piece_of("false");
  } else if constexpr (std::is_floating_point_v<Computed<T>>) {
    return {Piece::real_kind, reinterpret<u64>(double(value)), nullptr};
  } else if constexpr (std::is_class_v<T>) {
    return {Piece::text_kind, value.size(), value.data()};
  } else {
    return {std::is_unsigned_v<T> ? Piece::unsigned_kind : Piece::signed_kind, u64(value), nullptr};
  }
}

CHOREO_OUTLINE void append_pieces(std::string& line, Pieces pieces) {
  for (const Piece& piece : pieces) {
    if (piece.kind == Piece::text_kind) {
      line.append(piece.text, piece.bits);
      continue;
    }
    char digits[320];  // %f of the largest double
    if (piece.kind == Piece::real_kind)
      std::snprintf(digits, sizeof digits, "%f", reinterpret<double>(piece.bits));
    else if (piece.kind == Piece::signed_kind)
      std::snprintf(digits, sizeof digits, "%lld", static_cast<long long>(piece.bits));
    else
      std::snprintf(digits, sizeof digits, "%llu", static_cast<unsigned long long>(piece.bits));
    line.append(digits);
  }
}

CHOREO_COLD std::string diagnostic(const char* where, const char* severity, const char* code,
                                   Pieces pieces) {
  std::string line;
  append_pieces(line, {piece_of(where), piece_of(severity)});
  append_pieces(line, pieces);
  append_pieces(line, {piece_of(" ["), piece_of(code), piece_of("]")});
  return line;
}

// Holds stdout's lock, which also keeps our own threads from flushing std::cout at once.
struct OutputLock {
  OutputLock() { flockfile(stdout); }
  ~OutputLock() { funlockfile(stdout); }
};

CHOREO_COLD void flush_output() {
  const OutputLock lock;
  std::cout.flush();
  std::fflush(stdout);
}

[[noreturn]] CHOREO_COLD void throw_failure(const char* where, const char* code, Pieces pieces) {
  flush_output();  // An uncaught exception aborts, which would lose it.
  throw check_failure(diagnostic(where, ": runtime error: ", code, pieces));
}

CHOREO_COLD void warn_once(co_once& once, const char* where, const char* code, Pieces pieces) {
  if (__atomic_exchange_n(&once.done, true, __ATOMIC_RELAXED)) return;
  std::string line = diagnostic(where, ": warning: ", code, pieces);
  line.push_back('\n');
  std::fwrite(line.data(), 1, line.size(), stderr);
}

CHOREO_OUTLINE void print_pieces(Pieces pieces) {
  std::string line;
  append_pieces(line, pieces);
  const OutputLock lock;
  // Passing true only asks: streams that were set apart are never joined again.
  const bool one_buffer = std::ios_base::sync_with_stdio(true);
  if (!one_buffer) std::cout.flush();
  std::fwrite(line.data(), 1, line.size(), stdout);
  if (!one_buffer) std::fflush(stdout);
}

[[noreturn]] CHOREO_COLD void abort_with(const char* message, const char* file, int line) {
  flush_output();
  if (file) std::fprintf(stderr, "%s:%d: ", file, line);
  std::fprintf(stderr, "choreo assertion failed: %s\n", message);
  std::abort();
}

}  // namespace co_impl

template <class... Values>
[[noreturn]] CHOREO_INLINE void co_fail(const char* where, const char* code,
                                        const Values&... values) {
  co_impl::throw_failure(where, code, {co_impl::piece_of(values)...});
}

template <class... Values>
CHOREO_INLINE void co_warn(co_once& once, const char* where, const char* code,
                           const Values&... values) {
  if (CHOREO_LIKELY(__atomic_load_n(&once.done, __ATOMIC_RELAXED))) return;
  co_impl::warn_once(once, where, code, {co_impl::piece_of(values)...});
}

template <class... Values>
CHOREO_INLINE void co_print(const Values&... values) {
  co_impl::print_pieces({co_impl::piece_of(values)...});
}

}  // namespace detail

template <class Condition>
CHOREO_SCALAR void choreo_assert(const Condition& condition, const char* message,
                                 const char* file = nullptr, int line = 0) {
  if (static_cast<bool>(condition)) return;
#ifdef __CUDA_ARCH__
  if (file) printf("%s:%d: ", file, line);
  printf("choreo assertion failed: %s\n", message);
  __trap();
#else
  detail::co_impl::abort_with(message, file, line);
#endif
}

template <class Condition>
CHOREO_INLINE void choreo_assert(const Condition& condition, const std::string& message,
                                 const char* file = nullptr, int line = 0) {
  choreo_assert(condition, message.c_str(), file, line);
}

}  // namespace choreo
