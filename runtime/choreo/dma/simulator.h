// A driver for no chip. It refuses what the machine could not do, and lands transfers at their wait.
#pragma once

#ifdef CHOREO_FREESTANDING
#error "the DMA simulator needs an operating system and exceptions; link a driver in its place"
#endif

#include "../../choreo_dma.h"
#include "../report.h"

namespace choreo::detail {
namespace co_impl {

// Of all host threads. It is reported when the program ends.
struct DmaTotals {
  u64 descriptors = 0, bytes = 0, overlapped_bytes = 0, core_bytes = 0;

  static void add(u64& total, u64 more) { __atomic_fetch_add(&total, more, __ATOMIC_RELAXED); }
  ~DmaTotals() {
    flush_output();
    std::fprintf(stderr,
                 "dma: %llu descriptors, %llu bytes, %.0f%% overlapped with computation; "
                 "%llu bytes copied by the core\n",
                 0ull + descriptors, 0ull + bytes, 100.0 * overlapped_bytes / greater(bytes, 1),
                 0ull + core_bytes);
  }
};
inline DmaTotals dma_totals;

// Each host thread has a chip of its own.
class DmaSimulator {
  using Descriptor = choreo_dma_descriptor;
  static constexpr u64 alignment = CHOREO_DMA_ALIGNMENT;

 public:
  ~DmaSimulator() {
    for (char* const memory : scratchpads) std::free(memory);
  }

  char* base(choreo_space space) {
    if (space != CHOREO_LOCAL && space != CHOREO_SHARED) refuse("this space is no scratchpad");
    constexpr size_t unit = greater(alignment, 16);
    if (!scratchpads[space])
      scratchpads[space] =
          static_cast<char*>(std::aligned_alloc(unit, (capacity(space) / unit + 1) * unit));
    if (!scratchpads[space]) refuse("this computer has no memory for the scratchpad");
    return scratchpads[space];
  }

  void start(unsigned channel, const Descriptor& descriptor) {
    validate(descriptor);
    queue(channel).push_back({descriptor, computations});
    // Whoever reads the destination before its wait finds garbage.
    if (descriptor.destination_space != CHOREO_GLOBAL)
      for_each_row(descriptor, [&](char* row, const char*) {
        std::memset(row, 0xff, padded_size(descriptor, descriptor.rank - 1) * descriptor.element_bytes);
      });
  }

  void wait(unsigned channel) {
    for (const auto& [descriptor, started] : queue(channel)) {
      u64 bytes = descriptor.element_bytes;
      for (u32 axis = 0; axis < descriptor.rank; ++axis) bytes *= padded_size(descriptor, axis);
      DmaTotals::add(dma_totals.descriptors, 1);
      DmaTotals::add(dma_totals.bytes, bytes);
      DmaTotals::add(dma_totals.overlapped_bytes, computations > started ? bytes : 0);
      land(descriptor);
    }
    queue(channel).clear();
  }

  u64 computations = 0;

 private:
  struct Pending {
    Descriptor descriptor;
    u64 started;  // the computations before it
  };

  [[noreturn]] static void refuse(const std::string& why) {
    flush_output();
    std::fprintf(stderr, "dma: error: the simulator refuses a call: %s\n", why.c_str());
    std::abort();
  }

  static constexpr u64 capacity(choreo_space space) {
    return space == CHOREO_LOCAL ? CHOREO_LOCAL_BYTES : CHOREO_SHARED_BYTES;
  }

  static u64 padded_size(const Descriptor& descriptor, u32 axis) {
    return u64(descriptor.pad_before[axis]) + descriptor.size[axis] + descriptor.pad_after[axis];
  }

  std::vector<Pending>& queue(unsigned channel) {
    if (channel >= CHOREO_DMA_CHANNELS) refuse("there is no channel " + std::to_string(channel));
    return queues[channel];
  }

  void validate(const Descriptor& descriptor) {
    const u32 rank = descriptor.rank, element = descriptor.element_bytes;
    if (rank < 1 || rank > CHOREO_DMA_MAX_RANK) refuse("the rank is " + std::to_string(rank));
    if (element > 8 || !element || element & (element - 1)) refuse("no such element size");
    for (u32 axis = 0; axis < rank; ++axis) {
      const u64 size = padded_size(descriptor, axis);
      if (!descriptor.size[axis] || size > CHOREO_DMA_MAX_EXTENT)
        refuse("an extent is " + std::to_string(size));
      if (!CHOREO_DMA_PAD && size != descriptor.size[axis]) refuse("the machine does not pad");
    }
    const bool transposes = descriptor.source_stride[rank - 1] != ptrdiff_t(element);
    if (transposes && !(CHOREO_DMA_TRANSPOSE && rank > 1))
      refuse("the source's rows are not contiguous, and the machine does not transpose");
    u64 padded[CHOREO_DMA_MOST_DIMENSIONS], plain[CHOREO_DMA_MOST_DIMENSIONS];
    for (u32 axis = 0; axis < rank; ++axis)
      padded[axis] = padded_size(descriptor, axis), plain[axis] = descriptor.size[axis];
    validate_side(descriptor, "destination", descriptor.destination, descriptor.destination_space,
                  descriptor.destination_stride, padded, rank - 1);
    validate_side(descriptor, "source", descriptor.source, descriptor.source_space,
                  descriptor.source_stride, plain, rank - 1 - transposes);
  }

  void validate_side(const Descriptor& descriptor, const std::string& side, const void* address,
                     choreo_space space, const ptrdiff_t* strides, const u64* sizes, u32 row) {
    const auto first = std::uintptr_t(address);
    if (first % alignment) refuse("the " + side + " is misaligned");
    u64 reach = descriptor.element_bytes;
    for (u32 axis = 0; axis < descriptor.rank; ++axis) {
      if (axis == row ? u64(strides[axis]) != descriptor.element_bytes
                      : strides[axis] < 0 || strides[axis] % alignment)
        refuse("a stride of the " + side + " is " + std::to_string(strides[axis]) + " bytes");
      reach += (sizes[axis] - 1) * strides[axis];
    }
    for (const choreo_space each : {CHOREO_SHARED, CHOREO_LOCAL}) {
      const u64 offset = first - std::uintptr_t(scratchpads[each]);
      const bool starts_inside = scratchpads[each] && offset < capacity(each);
      if (starts_inside != (space == each) || (starts_inside && offset + reach > capacity(each)))
        refuse("the " + side + " is not within the memory that it names");
    }
  }

  // Visits each row of the destination with that of the source, which is null in the padding.
  template <class Visit>
  static void for_each_row(const Descriptor& descriptor, Visit visit) {
    u64 rows = 1;
    for (u32 axis = 0; axis + 1 < descriptor.rank; ++axis) rows *= padded_size(descriptor, axis);
    for (u64 row = 0; row < rows; ++row) {
      auto* to = static_cast<char*>(descriptor.destination);
      const auto* from = static_cast<const char*>(descriptor.source);
      u64 rest = row;
      for (u32 axis = descriptor.rank - 1; axis-- > 0; rest /= padded_size(descriptor, axis)) {
        const u64 index = rest % padded_size(descriptor, axis);
        const u64 inside = index - descriptor.pad_before[axis];
        to += index * descriptor.destination_stride[axis];
        from = from && inside < descriptor.size[axis] ? from + inside * descriptor.source_stride[axis]
                                                      : nullptr;
      }
      visit(to, from);
    }
  }

  static void land(const Descriptor& descriptor) {
    const u32 last = descriptor.rank - 1, element = descriptor.element_bytes;
    const u64 size = descriptor.size[last], length = padded_size(descriptor, last);
    const u64 stride = descriptor.source_stride[last];
    for_each_row(descriptor, [&](char* to, const char* from) {
      if (from && size == length && stride == element) return (void)std::memcpy(to, from, size * element);
      for (u64 index = 0; index < length; ++index) {
        const u64 inside = index - descriptor.pad_before[last];
        const void* const value = from && inside < size ? static_cast<const void*>(from + inside * stride)
                                                        : descriptor.pad_value;
        std::memcpy(to + index * element, value, element);
      }
    });
  }

  char* scratchpads[3] = {};
  std::vector<Pending> queues[CHOREO_DMA_CHANNELS];
};
inline thread_local DmaSimulator dma_simulator;

}  // namespace co_impl

// Generated code calls this before each piece of its own work.
CHOREO_INLINE void co_computing() { ++co_impl::dma_simulator.computations; }
inline void co_count_core_bytes(s64 bytes) {
  co_impl::DmaTotals::add(co_impl::dma_totals.core_bytes, bytes);
}

}  // namespace choreo::detail

// Weak, as several files of one program may each have them.
extern "C" {
__attribute__((__weak__)) void choreo_dma_start(unsigned channel,
                                                const choreo_dma_descriptor* descriptor) {
  choreo::detail::co_impl::dma_simulator.start(channel, *descriptor);
}
__attribute__((__weak__)) void choreo_dma_wait(unsigned channel) {
  choreo::detail::co_impl::dma_simulator.wait(channel);
}
__attribute__((__weak__)) void* choreo_scratchpad_base(choreo_space space) {
  return choreo::detail::co_impl::dma_simulator.base(space);
}
}
