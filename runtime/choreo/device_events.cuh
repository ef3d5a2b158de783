// Events on a GPU: an mbarrier for each slot, and in each thread the phase that it waits for next.
#pragma once

#include "cluster.cuh"
#include "tiled.cuh"

namespace choreo::detail {

struct co_device_slot {
  u32 number, generation;
};

// A thread that has failed a check raises it, so that no wait lasts for ever.
class co_abort_flag {
 public:
  CHOREO_DEVICE explicit co_abort_flag(u64* memory) : words(reinterpret_cast<u32*>(memory)) {
    if (threadIdx.x < 32) words[1 + threadIdx.x] = ~0u;
    if (threadIdx.x == 0) words[0] = 0;
  }
  CHOREO_DEVICE void co_raise() const { words[0] = 1; }
  CHOREO_DEVICE bool co_is_raised() const { return words[0]; }

  // The barrier of a group, whose number is `id` - 1, and whether any of its threads has failed.
  // Those come by another path, which `barrier.red` is not known to allow inside a warp.
  template <int Threads>
  CHOREO_DEVICE bool co_vote(s64 id, bool failed) {
    if (failed) words[id] = votes;
    co_meet<Threads>(id);
    return is_outvoted = words[id] <= votes++;
  }

  // After the region: a thread that has given up joins the vote at which the others wait.
  template <int Threads>
  CHOREO_DEVICE void co_last_vote(s64 id, bool failed) {
    if (!is_outvoted) co_vote<Threads>(id, failed);
    votes = 0;
  }

 private:
  volatile u32* words;  // the flag, and for each group the first vote that one of it has failed
  u32 votes = 0;
  bool is_outvoted = false;
};

struct co_no_abort {
  static CHOREO_DEVICE bool co_is_raised() { return false; }
};

// After ordinary accesses to memory that TMA or wgmma touches next, and before the barrier.
template <bool AlsoGlobal>
CHOREO_DEVICE void co_proxy_fence() {
#if __CUDA_ARCH__ >= 900
  if constexpr (AlsoGlobal)
    asm volatile("fence.proxy.async;" ::: "memory");
  else
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

namespace co_impl {

CHOREO_DEVICE void arrive(u32 mbarrier, u32 weight) {
#if __CUDA_ARCH__ >= 900
  if (weight == 1)
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(mbarrier) : "memory");
  else
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(mbarrier), "r"(weight)
                 : "memory");
#else
  for (; weight; --weight)
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(mbarrier)
                 : "memory");
#endif
}

#if __CUDA_ARCH__ >= 900
#define CHOREO_POLL_PHASE "mbarrier.try_wait.parity.shared::cta.b64"
#else
#define CHOREO_POLL_PHASE "mbarrier.test_wait.parity.shared.b64"
#endif

// Returns false if it gave up.
template <class Abort>
CHOREO_DEVICE bool wait_for_phase(u32 mbarrier, u32 parity, const Abort& abort) {
  if constexpr (std::is_same_v<Abort, co_no_abort>) {
    // The loop is hidden from nvcc, which would otherwise take the code after it to diverge.
    asm volatile("{ .reg .pred over; again: " CHOREO_POLL_PHASE " over, [%0], %1; @!over bra again; }"
                 ::"r"(mbarrier), "r"(parity) : "memory");
    return true;
  } else {
    u32 is_over;
    do
      asm volatile("{ .reg .pred over; " CHOREO_POLL_PHASE " over, [%1], %2; selp.b32 %0, 1, 0, over; }"
                   : "=r"(is_over) : "r"(mbarrier), "r"(parity) : "memory");
    while (!is_over && !abort.co_is_raised());
    return is_over;
  }
}

#undef CHOREO_POLL_PHASE

// Small arrays are searched and not indexed, which would push them out of registers.
template <int Count, class Change>
CHOREO_DEVICE u32 exchange_entry(u32 (&entries)[Count], u32 index, Change change) {
  u32 old = 0;
  if constexpr (Count > 8) {
    old = entries[index];
    entries[index] = change(old);
  } else {
    CHOREO_DEVICE_UNROLL()
    for (int k = 0; k < Count; ++k) old = Count == 1 || index == k ? entries[k] : old;
    CHOREO_DEVICE_UNROLL()
    for (int k = 0; k < Count; ++k) entries[k] = Count == 1 || index == k ? change(old) : entries[k];
  }
  return old;
}

}  // namespace co_impl

// An mbarrier only shows the parity of its phase. A `Counted` event also counts the arrivals at
// each slot, for waits that skip ahead and for `co_settle`. With a `Cluster` above 1, that many
// blocks, or the one that was launched alone, trigger each other's slots too.
template <bool Ready, bool Counted, u32 Cluster, u32... Arrivals>
class co_device_event {
  static constexpr u32 slots = sizeof...(Arrivals);

 public:
  CHOREO_DEVICE explicit co_device_event(u64* memory) : mbarriers(memory) {
    if (threadIdx.x == 0) initialize();
  }

  static CHOREO_DEVICE co_device_slot co_slot(s64 index) { return {u32(index), 0}; }
  template <class Index>
  static CHOREO_DEVICE co_device_slot co_ring(Index index) {
    const std::make_unsigned_t<Index> ordinal = index;
    return {u32(ordinal % slots), u32(ordinal / slots)};
  }

  CHOREO_DEVICE void co_reset(bool leads) {
    CHOREO_DEVICE_UNROLL()
    for (u32& entry : waits) entry = 0;
    if (!leads) return;
    for (u32 slot = 0; slot < slots; ++slot)
      asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(mbarrier(slot)) : "memory");
    initialize();
  }

  CHOREO_DEVICE void co_trigger(co_device_slot slot, s64 weight) {
    using namespace co_impl;
    if constexpr (Cluster == 1) {
      arrive(mbarrier(slot.number), u32(weight));
      count(slot.number, u32(weight));
    } else {
      CHOREO_DEVICE_UNROLL()
      for (u32 rank = 0; rank < Cluster; ++rank)
        if (rank == 0 || cluster_size() > 1) trigger_in_block(slot.number, u32(weight), rank);
    }
  }

  // The slot's generation also waits for the cp.async copies that this thread has started.
  CHOREO_DEVICE void co_bind_copies(co_device_slot slot) {
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(mbarrier(slot.number)) : "memory");
  }

  // The slot's generation also waits for so many bytes to land on the mbarrier that this returns.
  template <bool Triggers>
  CHOREO_DEVICE u32 co_expect(co_device_slot slot, u32 bytes) {
    const u32 address = mbarrier(slot.number);
    if constexpr (Triggers) {
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                   : "memory");
      count(slot.number, 1);
    } else {
      asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(bytes)
                   : "memory");
    }
    return address;
  }

  // Returns false if it gave up.
  template <class Abort = co_no_abort>
  CHOREO_DEVICE bool co_wait_for(co_device_slot slot, const Abort& abort = {}) {
    using namespace co_impl;
    u32 generation;
    if constexpr (Counted) {
      const u32 own = exchange_entry(waits, slot.number,
                                     [&](u32 old) { return greater(old, slot.generation) + 1; });
      generation = greater(own, slot.generation);
      if (generation > own) {
        const u32 wanted = (generation + 1 - Ready) * needed(slot.number);
        while (s32(arrived()[slot.number] - wanted) < 0)
          if (abort.co_is_raised()) return false;
        __threadfence_block();
      }
    } else {
      const u32 bit = slot.number % 32;
      generation = exchange_entry(waits, slot.number / 32, [&](u32 old) { return old ^ 1u << bit; });
      generation >>= bit;
    }
    // A fresh mbarrier says that the phase before its first is over, which is what `ready` means.
    return wait_for_phase(mbarrier(slot.number), (generation - Ready) & 1, abort);
  }

  // One thread, once the others have stopped: waits until no copy is on its way to any slot.
  CHOREO_DEVICE void co_settle() {
    static_assert(Counted);
    CHOREO_DEVICE_UNROLL(1)
    for (u32 slot = 0; slot < slots; ++slot) {
      const u32 phase = arrived()[slot] / needed(slot), early = arrived()[slot] % needed(slot);
      if (!early) co_impl::wait_for_phase(mbarrier(slot), (phase - 1) & 1, co_no_abort{});
      co_impl::arrive(mbarrier(slot), needed(slot) - early);
      co_impl::wait_for_phase(mbarrier(slot), phase & 1, co_no_abort{});
    }
  }

 private:
  static CHOREO_DEVICE u32 needed(u32 slot) {
    u32 found = 0, number = 0;
    ((found = slot == number++ ? Arrivals : found), ...);
    if constexpr (Cluster > 1) found *= co_impl::cluster_size();
    return found;
  }
  CHOREO_DEVICE u32 mbarrier(u32 slot) const { return co_impl::shared_address(mbarriers) + 8 * slot; }
  CHOREO_DEVICE volatile u32* arrived() const { return reinterpret_cast<u32*>(mbarriers + slots); }

  CHOREO_DEVICE void initialize() {
    CHOREO_DEVICE_UNROLL()
    for (u32 slot = 0; slot < slots; ++slot) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(mbarrier(slot)), "r"(needed(slot))
                   : "memory");
      if constexpr (Counted) arrived()[slot] = 0;
    }
    co_proxy_fence<false>();
  }

  CHOREO_DEVICE void count(u32 slot, u32 weight) {
    if constexpr (Counted)
      asm volatile("red.release.cta.shared.add.u32 [%0], %1;"
                   ::"r"(mbarrier(slots) + 4 * slot), "r"(weight) : "memory");
  }

  CHOREO_DEVICE void trigger_in_block(u32 slot, u32 weight, u32 rank) {
    using co_impl::in_block;
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0], %1;"
                 ::"r"(in_block(mbarrier(slot), rank)), "r"(weight) : "memory");
    if constexpr (Counted)
      asm volatile("red.release.cluster.shared::cluster.add.u32 [%0], %1;"
                   ::"r"(in_block(mbarrier(slots) + 4 * slot, rank)), "r"(weight) : "memory");
  }

  u64* mbarriers;
  u32 waits[Counted ? slots : (slots + 31) / 32] = {};  // without counts, a bit for each slot
};

}  // namespace choreo::detail
