// Teams of a block that wait for each other: fibers that take turns on the block's thread.
#pragma once

#include <exception>
#include <utility>

#include "fiber_context.h"
#include "parallel.h"
#include "report.h"
#include "scratch.h"

namespace choreo::detail {

// A wait as a deadlock reports it: its "file:line:column", and a note made as by `co_fail`.
struct co_waiting {
  template <class... Values>
  explicit co_waiting(const char* place, const Values&... values) : co_where(place) {
    co_impl::append_pieces(co_note, {co_impl::piece_of(values)...});
  }

  const char* co_where;
  std::string co_note;
};

namespace co_impl {

// The fibers of one call of `run_concurrently`.
struct Crew {
  void (*body)(void* closure, int member);
  void* closure;
  Crew* outer = nullptr;
  int unfinished = 0;
  std::exception_ptr failure = nullptr;

  bool has_failed() const { return failure || (outer && outer->has_failed()); }
};

struct Wait {
  bool (*is_over)(const void* predicate);
  const void* predicate;
  co_waiting (*describe)(const void* describer);  // null for the wait for a crew's end
  const void* describer;
};

// Unwinds a fiber whose crew has failed.
struct Dismissal {};

struct Fiber {
  Fiber() = default;
  explicit Fiber(void (*entry)()) : context(entry) {}

  Context context;
  Fiber *next = this, *previous = this;  // the ring of live fibers; `next` also links idle ones
  const Wait* wait = nullptr;            // null before it starts
  Crew* crew = nullptr;                  // null for the thread's own stack
  int member = 0;
  ScratchStack scratch = {};  // while another fiber runs

  bool can_run() const {
    return !wait || wait->is_over(wait->predicate) || (wait->describe && crew->has_failed());
  }
};

// Constant-initialised and without a destructor, so that using it needs no guard.
struct Scheduler {
  Fiber* running;  // null outside `run_concurrently`
  Fiber* idle;
  Fiber* root;
  Crew* outermost;
};
inline thread_local Scheduler scheduler = {};

CHOREO_INLINE void switch_fiber(Fiber& from, Fiber& to, bool for_good = false) {
  scheduler.running = &to;
  from.scratch = std::exchange(scratch_stack, to.scratch);
  from.context.switch_to(to.context, for_good);
}

// Throws the report of the waits in the ring that starts at `first`.
[[noreturn]] CHOREO_COLD void throw_deadlock(const Fiber& first) {
  std::string headline, notes;
  const Fiber* fiber = &first;
  do {
    if (!fiber->wait->describe) continue;
    const co_waiting waiting = fiber->wait->describe(fiber->wait->describer);
    if (headline.empty())
      headline = diagnostic(waiting.co_where, ": runtime error: ", "deadlock",
                            {piece_of("every team that has not ended is waiting")});
    append_pieces(notes, {piece_of("\n"), piece_of(waiting.co_where), piece_of(": note: "),
                          piece_of(waiting.co_note)});
  } while ((fiber = fiber->next) != &first);
  flush_output();
  throw check_failure(headline.append(notes));
}

// The first fiber from `first` on that can run. A deadlock fails every crew, which frees them all.
inline Fiber& runnable_fiber(Fiber& first) {
  for (;;) {
    Fiber* fiber = &first;
    do {
      if (fiber->can_run()) return *fiber;
    } while ((fiber = fiber->next) != &first);
    try {
      throw_deadlock(*scheduler.root);
    } catch (...) {
      scheduler.outermost->failure = std::current_exception();
    }
  }
}

inline void suspend(Fiber& self, const Wait& wait) {
  self.wait = &wait;
  if (Fiber& next = runnable_fiber(*self.next); &next != &self) switch_fiber(self, next);
  self.wait = nullptr;
}

inline void run_member(Crew& crew, int member) {
  try {
    if (!crew.has_failed()) crew.body(crew.closure, member);
  } catch (const Dismissal&) {  // The failure that caused it is on record.
  } catch (...) {
    if (!crew.failure) crew.failure = std::current_exception();
  }
  --crew.unfinished;
}

// A fiber serves one crew after another, until it is resumed without one.
inline void serve_crews() noexcept {
  Fiber& self = *scheduler.running;
  self.context.arrive();
  while (self.crew) {
    run_member(*self.crew, self.member);
    Fiber& after = *self.next;
    after.previous = self.previous;
    self.previous->next = &after;
    Fiber& next = runnable_fiber(after);
    self.crew = nullptr;
    self.next = std::exchange(scheduler.idle, &self);
    switch_fiber(self, next);
  }
  switch_fiber(self, *self.next, true);
}

struct FiberReaper {
  ~FiberReaper() {
    Fiber* const running = scheduler.running;  // not null if a fiber has called exit
    Fiber self;
    while (Fiber* const fiber = scheduler.idle) {
      scheduler.idle = std::exchange(fiber->next, &self);
      switch_fiber(self, *fiber);
      free_scratch(fiber->scratch);
      delete fiber;
    }
    scheduler.running = running;
  }
};

inline Fiber& idle_fiber() {
  if (scheduler.idle) return *std::exchange(scheduler.idle, scheduler.idle->next);
  static thread_local FiberReaper reaper;
  return *new Fiber(serve_crews);
}

inline void start_and_join(Fiber& self, Crew& crew, int count) {
  try {
    for (Fiber* last = &self; crew.unfinished < count; last = last->next) {
      Fiber& fiber = idle_fiber();
      fiber.crew = &crew;
      fiber.member = crew.unfinished++;
      fiber.previous = last;
      fiber.next = std::exchange(last->next, &fiber);
      fiber.next->previous = &fiber;
    }
  } catch (const std::bad_alloc&) {
    crew.failure = std::current_exception();
  }
  const auto has_ended = [](const void* left) { return *static_cast<const int*>(left) == 0; };
  suspend(self, {has_ended, &crew.unfinished, nullptr, nullptr});
}

CHOREO_OUTLINE void run_crew(Crew crew, int count) {
  if (Fiber* const self = scheduler.running) {
    crew.outer = self->crew;
    start_and_join(*self, crew, count);
  } else {
    Fiber root;
    scheduler = {&root, scheduler.idle, &root, &crew};
    runs_fibers = true;
    start_and_join(root, crew, count);
    runs_fibers = false;
    scheduler = {nullptr, scheduler.idle, nullptr, nullptr};
  }
  if (crew.failure) std::rethrow_exception(crew.failure);
  if (crew.has_failed()) throw Dismissal();
}

CHOREO_OUTLINE void block_on(const Wait& wait) {
  Fiber* const self = scheduler.running;
  if (!self) {
    Fiber alone;
    alone.wait = &wait;
    throw_deadlock(alone);
  }
  suspend(*self, wait);
  if (self->crew->has_failed()) throw Dismissal();
}

}  // namespace co_impl

// Runs body(0) to body(count - 1) as fibers, and returns when all have ended. The first exception
// unwinds the others, and is rethrown.
template <class Body>
void run_concurrently_n(int count, Body body) {
  const auto run = [](void* closure, int member) { (*static_cast<Body*>(closure))(member); };
  co_impl::run_crew({run, &body}, count);
}

template <class... Bodies>
void run_concurrently(Bodies&&... bodies) {
  detail::run_concurrently_n(int(sizeof...(bodies)), [&]([[maybe_unused]] int member) {
    ((member-- == 0 ? void(bodies()) : void()), ...);
  });
}

// Lets other fibers run until predicate() holds. They call it too, so it must neither change nor
// throw anything. describe() returns a `co_waiting`, and is called only to report a deadlock.
// Not for use in a destructor or a `catch`: the exceptions in flight belong to the thread.
template <class Predicate, class Describe>
CHOREO_INLINE void wait_until(const Predicate& predicate, const Describe& describe) {
  if (predicate()) return;
  co_impl::block_on(
      {[](const void* erased) -> bool { return (*static_cast<const Predicate*>(erased))(); },
       &predicate,
       [](const void* erased) -> co_waiting { return (*static_cast<const Describe*>(erased))(); },
       &describe});
}

}  // namespace choreo::detail
