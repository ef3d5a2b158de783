// Storage and delayed copies for futures that are only told apart at run time.
#pragma once

#include <utility>

#include "scratch.h"

namespace choreo::detail {
namespace co_impl {

// A whole cache line, as neighbouring slots may belong to different threads.
struct alignas(alignment) Slot {
  Block storage, closure;
  void (*finish)(void* closure, bool run);  // null when nothing is pending
};

CHOREO_OUTLINE void regrow(Block& block, size_t bytes) {
  release_block(std::exchange(block, Block{}));
  block = allocate_block(bytes);
  poison(block.data(), block.capacity);
}

template <class Action>
void finish_action(void* closure, bool run) {
  Action* stored = static_cast<Action*>(closure);
  Action action(std::move(*stored));
  stored->~Action();
  if (run) action();
}

CHOREO_INLINE void finish_slot(Slot& slot, bool run) {
  if (slot.finish) std::exchange(slot.finish, nullptr)(slot.closure.data(), run);
}

}  // namespace co_impl

class co_slots {
 public:
  explicit co_slots(s64 size) : count(size), slots(size) {
    for (s64 k = 0; k < count; ++k) new (slots.data() + k) co_impl::Slot{};
  }
  ~co_slots() {
    for (s64 k = 0; k < count; ++k) {
      co_impl::Slot& slot = (*this)[k];
      co_impl::finish_slot(slot, false);
      if (slot.closure.base) co_impl::release_block(slot.closure);
      if (slot.storage.base) co_impl::release_block(slot.storage);
    }
  }
  co_impl::Slot& operator[](s64 k) const { return slots.data()[k]; }

 private:
  s64 count;
  co_scratch<co_impl::Slot> slots;
};

CHOREO_INLINE void co_complete(const co_slots& slots, s64 k) {
  co_impl::finish_slot(slots[k], true);
}

CHOREO_INLINE void co_reserve(const co_slots& slots, s64 k, s64 bytes) {
  if (CHOREO_LIKELY(bytes <= s64(slots[k].storage.capacity))) return;
  co_complete(slots, k);  // It may point into the old storage.
  co_impl::regrow(slots[k].storage, co_impl::array_bytes<char>(bytes));
}

template <class T>
CHOREO_INLINE T* co_storage(const co_slots& slots, s64 k) {
  return co_impl::aligned<T>(slots[k].storage.data());
}

template <class Action>
void co_defer(const co_slots& slots, s64 k, Action action) {
  static_assert(alignof(Action) <= co_impl::alignment);
  co_complete(slots, k);
  co_impl::Slot& slot = slots[k];
  if (slot.closure.capacity < sizeof action) co_impl::regrow(slot.closure, sizeof action);
  new (slot.closure.data()) Action(std::move(action));
  slot.finish = co_impl::finish_action<Action>;
}

}  // namespace choreo::detail
