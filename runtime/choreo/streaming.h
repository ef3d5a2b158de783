// Stores that bypass the cache. They save reading each line of a large destination before it is
// overwritten, which is a third of a copy's memory traffic and most of a transpose's time.
#pragma once

#include "base.h"

#if defined(__x86_64__) && !defined(__CUDACC__) && !defined(CHOREO_ASAN)
#define CHOREO_STREAMING 1
#endif

namespace choreo::detail {
namespace co_impl {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

constexpr s64 line_bytes = 64;

// A smaller destination is better left in the cache for whoever reads it next.
#if defined(CHOREO_STREAM_BYTES)
constexpr s64 min_streamed_bytes = CHOREO_STREAM_BYTES;
#elif defined(__x86_64__)
constexpr s64 min_streamed_bytes = 12 << 20;
#else
constexpr s64 min_streamed_bytes = INT64_MAX;
#endif

CHOREO_INLINE s64 bytes_to_line(const void* address) {
  return s64(-reinterpret_cast<std::uintptr_t>(address) % line_bytes);
}

// `dst` is the start of a cache line.
CHOREO_INLINE void stream_line(char* dst, const char* src) {
#ifdef CHOREO_STREAMING
  typedef long long Vector __attribute__((__vector_size__(vector_bytes), __may_alias__));
  for (int at = 0; at < line_bytes; at += vector_bytes) {
    Vector value;
    std::memcpy(&value, src + at, sizeof value);
    Vector* place = reinterpret_cast<Vector*>(dst + at);
#if defined(__clang__)
    __builtin_nontemporal_store(value, place);
#elif defined(__AVX__)
    asm("vmovntdq %1, %0" : "=m"(*place) : "v"(value));
#else
    asm("movntdq %1, %0" : "=m"(*place) : "x"(value));
#endif
  }
#else
  std::memcpy(dst, src, line_bytes);
#endif
}

// Hardware prefetch stops at the end of a page, so working on several keeps more loads in flight.
// On AMD's Zen 3, that is five times slower than one page at a time.
CHOREO_INLINE bool interleaves_pages() {
#ifdef CHOREO_STREAMING
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

// Streams the whole lines of a row, and stores its ends as usual.
CHOREO_OUTLINE void stream_row(char* dst, const char* src, s64 bytes) {
  s64 at = lesser(bytes_to_line(dst), bytes);
  if (at) std::memcpy(dst, src, size_t(at));
  constexpr s64 page = 4096, pages = 4;
  for (; at + pages * page <= bytes && interleaves_pages(); at += pages * page)
    for (s64 line = at; line < at + page; line += 2 * line_bytes)
      for (s64 offset = line; offset < line + pages * page; offset += page) {
        stream_line(dst + offset, src + offset);
        stream_line(dst + offset + line_bytes, src + offset + line_bytes);
      }
  for (; at + line_bytes <= bytes; at += line_bytes) stream_line(dst + at, src + at);
  if (at < bytes) std::memcpy(dst + at, src + at, size_t(bytes - at));
}

}  // namespace co_impl

// row[i] = value(i) for i from `low` to `high`, in any order. The row lies in a buffer of `total`
// elements; if that is large, whole lines bypass the cache.
template <class T, class Value>
CHOREO_INLINE void co_stream_loop(s64 total, T* row, s64 low, s64 high, Value value) {
  using namespace co_impl;
  constexpr s64 element = sizeof(T), lanes = greater(line_bytes / element, 32);
  s64 first = high, end = high;
  if (total >= min_streamed_bytes / element && high - low >= 4 * lanes) {
    first = low + bytes_to_line(row + low) / element;
    for (end = first; end + lanes <= high; end += lanes) {
      alignas(line_bytes) T lines[lanes];
      CHOREO_INDEPENDENT for (s64 lane = 0; lane < lanes; ++lane) lines[lane] = value(end + lane);
      for (s64 at = 0; at < lanes * element; at += line_bytes)
        stream_line(reinterpret_cast<char*>(row + end) + at, reinterpret_cast<char*>(lines) + at);
    }
  }
  // One loop does both ends, so that `value` is compiled only twice.
  for (s64 from = low, to = first;; from = end, to = high) {
    CHOREO_INDEPENDENT for (s64 i = from; i < to; ++i) row[i] = value(i);
    if (to == high) return;
  }
}

// Past the first page, the processor's own prefetching has caught up.
template <class T>
CHOREO_INLINE void co_prefetch(const T* first, s64 count, s64 ahead = 0) {
  const s64 bytes = co_impl::lesser(count * s64(sizeof(T)), 4096);
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(first) + u64(ahead) * sizeof(T);
  for (s64 at = 0; at < bytes; at += co_impl::line_bytes)
    __builtin_prefetch(reinterpret_cast<const void*>(start + u64(at)));
}

// Makes this thread's streamed stores visible to other threads.
CHOREO_INLINE void co_stream_fence() {
#ifdef CHOREO_STREAMING
  asm volatile("sfence" ::: "memory");
#endif
}

// Fences when a function that streams ends, however it ends.
struct co_stream_scope {
  co_stream_scope() {}
  ~co_stream_scope() { co_stream_fence(); }
};

}  // namespace choreo::detail
