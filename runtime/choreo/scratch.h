// Scoped buffers, taken from a stack that each thread or fiber owns.
#pragma once

#include "blocks.h"

namespace choreo::detail {
namespace co_impl {

#ifdef CHOREO_ASAN

struct ScratchStack {};
inline thread_local ScratchStack scratch_stack;
inline void free_scratch(ScratchStack&) {}

class ScratchBytes {
 public:
  explicit ScratchBytes(size_t bytes) : block(allocate_block(bytes)) {}
  ~ScratchBytes() { release_block(block); }
  char* data() const { return block.data(); }

 private:
  Block block;
};

#else

// The header of a buffer that did not fit on the stack.
struct alignas(alignment) Overflow {
  Block block;
  Overflow* next;
  bool stays;  // whether it becomes a spare afterwards
};

// Constant-initialised and without a destructor, so that using it needs no guard.
struct ScratchStack {
  char* top;
  char* limit;
  Block block;
  Overflow* spares;  // in the order in which a loop will ask for them again
};
inline thread_local ScratchStack scratch_stack = {};

constexpr size_t stack_bytes = mebibyte, max_spare_bytes = 4 * mebibyte;

inline void free_scratch(ScratchStack& stack) {
  while (const Overflow* spare = stack.spares) {
    stack.spares = spare->next;
    std::free(spare->block.base);
  }
  std::free(stack.block.base);
  stack = {};
}

struct ScratchReaper {
  ~ScratchReaper() { free_scratch(scratch_stack); }
};

// Returns null if the buffer fits on the stack after all, because this call created the stack.
CHOREO_OUTLINE Overflow* take_overflow(size_t bytes) {
  ScratchStack& stack = scratch_stack;
  if (!stack.limit) {
    static thread_local ScratchReaper reaper;
    stack.block = aligned_block(stack_bytes, alignment);
    stack.top = stack.block.data();
    stack.limit = stack.top + stack_bytes;
    if (bytes < stack_bytes) return nullptr;
  }
  bytes += sizeof(Overflow);
  const bool stays = bytes <= max_spare_bytes;
  if (Overflow* spare = stack.spares; spare && stays) {
    stack.spares = spare->next;
    if (spare->block.capacity >= bytes) return spare;
    release_block(spare->block);
  }
  const Block block = allocate_block(bytes);
  return new (block.data()) Overflow{block, nullptr, stays};
}

CHOREO_OUTLINE void return_overflow(Overflow* overflow) {
  if (!overflow->stays) return release_block(overflow->block);
  overflow->next = scratch_stack.spares;
  scratch_stack.spares = overflow;
}

class ScratchBytes {
 public:
  CHOREO_INLINE explicit ScratchBytes(size_t bytes) {
    ScratchStack& stack = scratch_stack;
    bytes = round_up(bytes, alignment);
    if (!CHOREO_LIKELY(bytes < size_t(stack.limit - stack.top))) overflow = take_overflow(bytes);
    if (overflow) {
      start = reinterpret_cast<char*>(overflow + 1);
    } else {
      start = stack.top;
      stack.top += bytes;
    }
  }
  CHOREO_INLINE ~ScratchBytes() {
    // The next buffer here may have another element type: keep its accesses after ours.
    asm volatile("" ::: "memory");
    if (CHOREO_LIKELY(!overflow))
      scratch_stack.top = start;
    else
      return_overflow(overflow);
  }
  CHOREO_INLINE char* data() const { return start; }

 private:
  char* start;
  Overflow* overflow = nullptr;
};

#endif

template <class T>
CHOREO_INLINE T* aligned(void* data) {
  return static_cast<T*>(__builtin_assume_aligned(data, alignment));
}

}  // namespace co_impl

// An uninitialised array. Those of one thread or fiber must die in the reverse order of birth.
template <class T>
class co_scratch {
 public:
  template <class... Extents>
  CHOREO_INLINE explicit co_scratch(Extents... extents)
      : storage(co_impl::array_bytes<T>(extents...)) {
    co_impl::poison(storage.data(), co_impl::array_bytes<T>(extents...));
  }
  co_scratch(const co_scratch&) = delete;
  co_scratch& operator=(const co_scratch&) = delete;

  CHOREO_INLINE T* data() const { return co_impl::aligned<T>(storage.data()); }

 private:
  co_impl::ScratchBytes storage;
};

template <class T>
CHOREO_INLINE T* co_data(const co_scratch<T>& scratch) {
  return scratch.data();
}

}  // namespace choreo::detail
