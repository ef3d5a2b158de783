// Output, warnings and failed checks of a kernel: it logs them, and the host formats them.
#pragma once

#include <vector>

#include "device_memory.cuh"
#include "team.cuh"

// What one run of a kernel may print.
#ifndef CHOREO_OUTPUT_BYTES
#define CHOREO_OUTPUT_BYTES (16 << 20)
#endif

namespace choreo::detail {
namespace co_impl {

// Entries follow it: a byte for the kind, the pieces, and `end_mark`. A piece is a byte for its
// kind, its 8 bytes of `bits`, and any text.
struct LogHead {
  unsigned long long used;
  unsigned failed;
};
enum Entry : u8 { output_entry, warning_entry, failure_entry, end_mark = 255 };

}  // namespace co_impl

struct co_journal {
  s64 bytes = CHOREO_OUTPUT_BYTES;
  co_impl::LogHead* head = nullptr;
  volatile unsigned* alarm = nullptr;  // set with each entry, if nobody waits for the kernel
};

namespace co_impl {

template <class T>
CHOREO_DEVICE Piece device_piece(const T& value) {
  if constexpr (std::is_array_v<T>) {
    return {Piece::text_kind, sizeof value - 1, value};
  } else if constexpr (std::is_pointer_v<T>) {
    u64 length = 0;
    while (value[length]) ++length;
    return {Piece::text_kind, length, value};
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? device_piece("true") : device_piece("false");
  } else if constexpr (std::is_floating_point_v<Computed<T>>) {
    return {Piece::real_kind, reinterpret<u64>(double(value)), nullptr};
  } else {
    return {std::is_unsigned_v<T> ? Piece::unsigned_kind : Piece::signed_kind, u64(value), nullptr};
  }
}

__device__ CHOREO_OUTLINE void append_entry(co_journal log, Entry entry, Pieces pieces) {
  // The log may be host memory, where millions of atomics would take minutes.
  const volatile unsigned& has_failed = log.head->failed;
  if (entry == failure_entry && (has_failed || atomicExch(&log.head->failed, 1u))) return;
  unsigned long long bytes = 2;
  for (const Piece& piece : pieces) bytes += 9 + (piece.text ? piece.bits : 0);
  const u64 start = atomicAdd(&log.head->used, bytes);
  if (log.alarm) *log.alarm = 1;
  if (start >= u64(log.bytes)) return;
  u8* next = reinterpret_cast<u8*>(log.head + 1) + start;
  if (start + bytes <= u64(log.bytes)) {
    *next++ = entry;
    for (const Piece& piece : pieces) {
      *next++ = u8(piece.kind);
      for (int k = 0; k < 8; ++k) *next++ = u8(piece.bits >> 8 * k);
      for (u64 k = 0; piece.text && k < piece.bits; ++k) *next++ = u8(piece.text[k]);
    }
  }
  *next = end_mark;
}

// Appends an entry's text to `line`, and returns where the next entry starts.
inline const u8* read_entry(const u8* next, std::string& line) {
  while (*next != end_mark) {
    Piece piece = {Piece::Kind(*next), 0, reinterpret_cast<const char*>(next + 9)};
    std::memcpy(&piece.bits, next + 1, 8);
    next += 9 + (piece.kind == Piece::text_kind ? piece.bits : 0);
    append_pieces(line, {piece});
  }
  return next + 1;
}

// `wanted` is how many bytes the kernel tried to log.
inline void replay_entries(std::vector<u8> entries, u64 wanted, const char* where) {
  const size_t kept = entries.size();
  entries.push_back(end_mark);
  std::string failure;
  for (const u8* next = entries.data(); *next != end_mark;) {
    const u8 entry = *next;
    std::string line;
    next = read_entry(next + 1, line);
    if (entry == output_entry) co_print(line);
    if (entry == warning_entry) std::fprintf(stderr, "%s\n", line.c_str());
    if (entry == failure_entry) failure = line;
  }
  if (!failure.empty()) {
    flush_output();
    throw check_failure(failure);
  }
  if (wanted > kept)
    co_fail(where, "limit", "this region printed more than CHOREO_OUTPUT_BYTES, which is ", kept);
}

inline void replay(co_journal log, const char* where) {
  LogHead head;
  download(&head, log.head, sizeof head, where);
  if (!head.used) return;
  std::vector<u8> entries(lesser(s64(head.used), log.bytes));
  download(entries.data(), log.head + 1, entries.size(), where);
  replay_entries(std::move(entries), head.used, where);
}

}  // namespace co_impl

template <class... Values>
CHOREO_DEVICE void co_device_print(co_journal log, const Values&... values) {
  co_impl::append_entry(log, co_impl::output_entry, {co_impl::device_piece(values)...});
}

template <class Where, class Code, class... Values>
CHOREO_DEVICE void co_device_fail(co_journal log, const Where& where, const Code& code,
                                  const Values&... values) {
  using namespace co_impl;
  append_entry(log, failure_entry,
               {device_piece(where), device_piece(": runtime error: "), device_piece(values)...,
                device_piece(" ["), device_piece(code), device_piece("]")});
}

template <class Where, class Code, class... Values>
CHOREO_DEVICE void co_device_warn(co_journal log, unsigned& once, const Where& where, const Code& code,
                                  const Values&... values) {
  using namespace co_impl;
  if (atomicExch(&once, 1u)) return;
  append_entry(log, warning_entry,
               {device_piece(where), device_piece(": warning: "), device_piece(values)...,
                device_piece(" ["), device_piece(code), device_piece("]")});
}

}  // namespace choreo::detail
