// Global buffers without a heap: their memory comes from the driver's hooks.
#pragma once

#include "report.h"

namespace choreo::detail {
namespace co_impl {

struct Block {
  void* base;
  size_t bytes;
  char* data() const { return static_cast<char*>(base); }
};

[[noreturn]] inline void out_of_memory() { fail_with("choreo_allocate has no room for a buffer"); }

template <class T, class... Extents>
size_t array_bytes(Extents... extents) {
  size_t bytes = sizeof(T);
  if ((... || __builtin_mul_overflow(bytes, size_t(greater(s64(extents), 0)), &bytes)) ||
      (... || (s64(extents) > 0 && u64(extents) > size_t(-1))))
    out_of_memory();
  return bytes;
}

inline Block allocate_block(size_t bytes) {
  void* const memory = choreo_allocate(greater(bytes, 1));
  if (!memory) out_of_memory();
  return {memory, bytes};
}

inline void release_block(Block block) { choreo_release(block.base); }
inline void poison(void*, size_t) {}

}  // namespace co_impl

template <class T>
class co_scratch {
 public:
  template <class... Extents>
  explicit co_scratch(Extents... extents)
      : block(co_impl::allocate_block(co_impl::array_bytes<T>(extents...))) {}
  ~co_scratch() { co_impl::release_block(block); }
  co_scratch(const co_scratch&) = delete;
  co_scratch& operator=(const co_scratch&) = delete;

  T* data() const { return static_cast<T*>(block.base); }

 private:
  co_impl::Block block;
};

template <class T>
T* co_data(const co_scratch<T>& scratch) {
  return scratch.data();
}

using stream = void*;

}  // namespace choreo::detail
