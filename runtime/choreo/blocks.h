// Aligned heap blocks. Large ones get huge pages and are recycled, since faulting in fresh pages
// costs more than most kernels that fill them.
#pragma once

#include <cstdlib>
#include <new>

#include <pthread.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "base.h"

namespace choreo::detail::co_impl {

constexpr size_t alignment = 64;
constexpr size_t mebibyte = size_t(1) << 20;
constexpr size_t huge_page = 2 * mebibyte;
constexpr size_t large_block = mebibyte / 8;  // from here on, malloc gives freed pages back

struct Block {
  void* base;  // what malloc returned
  size_t capacity;

  char* data() const {
    return static_cast<char*>(base) + (-reinterpret_cast<std::uintptr_t>(base) & (alignment - 1));
  }
};

[[noreturn]] CHOREO_COLD void out_of_memory() { throw std::bad_alloc(); }

constexpr size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// The size of an array; 0 if an extent is not positive.
template <class T, class... Extents>
CHOREO_INLINE size_t array_bytes(Extents... extents) {
  if ((... || (s64(extents) <= 0))) return 0;
  s64 bytes = sizeof(T);
  const bool overflow = (... || __builtin_mul_overflow(bytes, s64(extents), &bytes));
  if (overflow || bytes > s64(1) << 47) out_of_memory();
  return size_t(bytes);
}

// All ones is NaN in every float type.
CHOREO_INLINE void poison([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef CHOREO_SANITIZE
  if (bytes) std::memset(data, 0xff, bytes);
#endif
}

inline Block aligned_block(size_t capacity, size_t boundary) {
  void* base = nullptr;
  if (posix_memalign(&base, boundary, capacity) != 0) out_of_memory();
  return {base, capacity};
}

#ifdef CHOREO_ASAN

inline Block allocate_block(size_t bytes) { return aligned_block(bytes, alignment); }
inline void release_block(Block block) { std::free(block.base); }

#else

// Freed large blocks, oldest first. It has no destructor, so static objects may outlive it.
class BlockCache {
 public:
  // The smallest block that fits without wasting half of itself, or a null one.
  Block take(size_t bytes) {
    const Lock lock(busy);
    int best = -1;
    for (int i = 0; i < count; ++i) {
      const size_t capacity = blocks[i].capacity;
      if (capacity < bytes || capacity / 2 > bytes) continue;
      if (best < 0 || capacity <= blocks[best].capacity) best = i;
    }
    if (best >= 0) return remove(best);
    // The caller is about to allocate: blocks that did not help must not raise the peak much.
    while (held > max_idle_bytes) std::free(remove(0).base);
    return {};
  }

  void keep(Block block) {
    if (block.capacity > max_bytes) return std::free(block.base);
#ifdef MADV_FREE
    // The kernel may take these pages back when it runs short.
    if (block.capacity > max_idle_bytes) madvise(block.base, block.capacity, MADV_FREE);
#endif
    const Lock lock(busy);
    while (count == max_blocks || held + block.capacity > max_bytes) std::free(remove(0).base);
    blocks[count++] = block;
    held += block.capacity;
  }

  // In a forked child: the thread that held the lock is gone, and may have left a change half made.
  void co_recover() {
    if (busy) *this = {};
  }

 private:
  static constexpr int max_blocks = 16;
  static constexpr size_t max_bytes = 512 * mebibyte, max_idle_bytes = 32 * mebibyte;

  struct Lock {
    bool& flag;
    explicit Lock(bool& target) : flag(target) {
      while (__atomic_exchange_n(&flag, true, __ATOMIC_ACQUIRE)) {
      }
    }
    ~Lock() { __atomic_store_n(&flag, false, __ATOMIC_RELEASE); }
  };

  Block remove(int index) {
    const Block block = blocks[index];
    std::memmove(blocks + index, blocks + index + 1, size_t(--count - index) * sizeof block);
    held -= block.capacity;
    return block;
  }

  Block blocks[max_blocks] = {};
  int count = 0;
  size_t held = 0;
  bool busy = false;
};

__attribute__((__visibility__("default"))) inline BlockCache block_cache;

inline void co_recover_blocks() { block_cache.co_recover(); }
inline const int co_blocks_fork_handler = pthread_atfork(nullptr, nullptr, co_recover_blocks);

CHOREO_OUTLINE Block allocate_block(size_t bytes) {
  if (bytes >= large_block) {
    if (const Block block = block_cache.take(bytes); block.base) return block;
  }
  if (bytes < huge_page) {
    void* base = std::malloc(bytes + alignment);  // much faster than posix_memalign
    if (!base) out_of_memory();
    return {base, bytes};
  }
  const Block block = aligned_block(round_up(bytes, huge_page), huge_page);
#ifdef MADV_HUGEPAGE
  madvise(block.base, block.capacity, MADV_HUGEPAGE);
#endif
  return block;
}

CHOREO_OUTLINE void release_block(Block block) {
  if (block.capacity >= large_block)
    block_cache.keep(block);
  else
    std::free(block.base);
}

#endif

}  // namespace choreo::detail::co_impl
