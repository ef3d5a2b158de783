// Events on a CPU: counters that the fibers of one block share.
#pragma once

#include "teams.h"

namespace choreo::detail {

// A slot, and the generation that a wait for it skips ahead to.
struct co_event_slot {
  s64 number, generation;
};

// Without a range of threads, a trigger or wait is that of block code, which acts for everybody.
template <int Slots, int Threads>
class co_event {
 public:
  co_event(const char* event_name, const int (&arrivals)[Slots], bool is_ready)
      : name(event_name), ready(is_ready) {
    for (int slot = 0; slot < Slots; ++slot) needed[slot] = arrivals[slot];
    co_reset();
  }

  static co_event_slot co_slot(s64 index) { return {index, 0}; }
  static co_event_slot co_ring(s64 index) { return {index % Slots, index / Slots}; }

  void co_reset() {
    for (int slot = 0; slot < Slots; ++slot) arrived[slot] = ready ? needed[slot] : 0;
    for (s64 index = 0; index < s64(Slots) * Threads; ++index) co_data(waits)[index] = 0;
  }

  void co_trigger(co_event_slot slot) { arrived[slot.number] += needed[slot.number]; }
  void co_trigger(co_event_slot slot, s64, s64 count) { arrived[slot.number] += count; }

  void co_wait_for(const char* where, co_event_slot slot, s64 first = 0, s64 count = Threads) {
    s64* const own = co_data(waits) + slot.number * Threads + first;
    s64 passed = 0;
    for (s64 thread = 0; thread < count; ++thread) {
      own[thread] = co_impl::greater(own[thread], slot.generation) + 1;
      passed = co_impl::greater(passed, own[thread]);
    }
    const s64 wanted = passed * needed[slot.number];
    wait_until([&] { return arrived[slot.number] >= wanted; },
               [&] {
                 const s64 missing = wanted - arrived[slot.number];
                 const auto sentence = [&](const auto&... subject) {
                   return co_waiting(where, subject..., " for generation ", passed - 1, " of `", name,
                                     "[", slot.number, "]`, which lacks ", missing,
                                     missing == 1 ? " trigger" : " triggers");
                 };
                 return count == 1 ? sentence("thread ", first, " waits")
                                   : sentence("threads ", first, " to ", first + count - 1, " wait");
               });
  }

 private:
  const char* name;
  bool ready;
  s64 needed[Slots], arrived[Slots];
  co_scratch<s64> waits{Slots, Threads};  // how many generations each thread has waited for
};

}  // namespace choreo::detail
