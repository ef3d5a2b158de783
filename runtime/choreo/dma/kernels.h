// What kernels for a DMA machine call. The generated file defines the machine's macros first.
#pragma once

#include "../hide_macros.h"

#include "../../choreo_dma.h"
#include "core_copies.h"

namespace choreo::detail {

// One dimension of a transfer. Strides count elements. `whole` includes the padding.
struct co_run_of {
  s64 size, dst_stride, src_stride, before = 0, whole = size;
};

// Where the compiler cannot tell which memory a pointer is in.
inline choreo_space co_space_of(const void* address) {
  const auto is_in = [=](choreo_space space, std::uintptr_t bytes) {
    return bytes && std::uintptr_t(address) - std::uintptr_t(choreo_scratchpad_base(space)) < bytes;
  };
  return is_in(CHOREO_LOCAL, CHOREO_LOCAL_BYTES)     ? CHOREO_LOCAL
         : is_in(CHOREO_SHARED, CHOREO_SHARED_BYTES) ? CHOREO_SHARED
                                                     : CHOREO_GLOBAL;
}

template <class T, class... Extents>
void co_transfer(s64 channel, T* dst, choreo_space dst_space, const T* src, choreo_space src_space,
                 co_impl::NonDeduced<T> padding, const char* attributes, Extents... extents) {
  if ((... || (extents.size <= 0))) return;
  choreo_dma_descriptor descriptor = {};
  descriptor.destination = dst, descriptor.destination_space = dst_space;
  descriptor.source = src, descriptor.source_space = src_space;
  descriptor.element_bytes = sizeof(T);
  descriptor.attributes = attributes;
  __builtin_memcpy(descriptor.pad_value, &padding, sizeof padding);
  for (const co_run_of& extent : {extents...}) {
    const u32 axis = descriptor.rank++;
    descriptor.size[axis] = u32(extent.size);
    descriptor.destination_stride[axis] = ptrdiff_t(extent.dst_stride * s64(sizeof(T)));
    descriptor.source_stride[axis] = ptrdiff_t(extent.src_stride * s64(sizeof(T)));
    descriptor.pad_before[axis] = u32(extent.before);
    descriptor.pad_after[axis] = u32(extent.whole - extent.before - extent.size);
  }
  co_reuse();
  choreo_dma_start(unsigned(channel), &descriptor);
}

CHOREO_INLINE void co_wait(s64 channel) {
  choreo_dma_wait(unsigned(channel));
  co_reuse();
}

CHOREO_INLINE u8* co_scratchpad(choreo_space space) {
  co_reuse();
  return static_cast<u8*>(choreo_scratchpad_base(space));
}

#ifdef CHOREO_FREESTANDING

struct co_drain {};
struct co_claim {
  explicit co_claim(const char*) {}
};

#else

// An exception must not free a buffer, or reach the caller, while transfers are in flight.
struct co_drain {
  const int exceptions = std::uncaught_exceptions();
  ~co_drain() {
    for (int n = 0; n < CHOREO_DMA_CHANNELS && std::uncaught_exceptions() > exceptions; ++n)
      co_wait(n);
  }
};

// A kernel's buffers have fixed addresses, so a callee cannot start another kernel that has some.
struct co_claim {
  static inline thread_local bool is_taken = false;
  explicit co_claim(const char* where) {
    if (is_taken) co_fail(where, "limit", "the scratchpads are in use by the kernel that called");
    is_taken = true;
  }
  ~co_claim() { is_taken = false; }
};

#endif

}  // namespace choreo::detail

CHOREO_HIDDEN(CHOREO_POP)
