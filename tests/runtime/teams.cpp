// Fibers: turns, nesting, deadlocks, exceptions, scratch buffers and stacks.
#include <thread>

#include "expect.h"

template <class Predicate>
void await(Predicate predicate, const char* where = "f.co:1:1", int team = 0) {
  wait_until(predicate, [&] { return co_waiting(where, "team ", team, " waits"); });
}

s64 ring_of_three(int items) {
  int slots[3], produced = 0, consumed[2] = {};
  s64 sum = 0;
  const auto produce = [&] {
    for (; produced < items; ++produced) {
      await([&] { return produced - std::min(consumed[0], consumed[1]) < 3; });
      slots[produced % 3] = produced;
    }
  };
  const auto consume = [&](int team) {
    double own = 0;  // It may live in a register that a switch must keep.
    for (int& next = consumed[team]; next < items; ++next) {
      await([&] { return produced > next; });
      own += slots[next % 3] * (team + 1);
    }
    sum += s64(own);
  };
  run_concurrently([&] { run_concurrently_n(2, consume); }, produce);
  return sum;
}

void turns() {
  EXPECT(ring_of_three(1000) == 3 * 499500);
  await([] { return true; });
  run_concurrently();
  run_concurrently_n(0, [](int) { EXPECT(false); });
  int turn = 1023;
  run_concurrently_n(1024, [&](int member) {
    await([&] { return turn == member; });
    --turn;
  });
  EXPECT(turn == -1);
  s64 total = 0;
  co_parallel(64, 1e9, [&](s64 begin, s64 end) {
    for (s64 block = begin; block < end; ++block) co_atomic_add(&total, ring_of_three(10));
  });
  std::thread([&] { total += ring_of_three(10); }).join();
  EXPECT(total == 65 * 135);
}

void regions_stay_on_the_thread() {
  s64 allowed = 0, done = 0;
  const auto region = [&] {
    co_parallel(50, 1e9, [&](s64 begin, s64 end) {
      for (s64 i = begin; i < end; ++i, ++done) await([&] { return allowed > i; });
    });
  };
  run_concurrently(region, [&] {
    while (++allowed < 50) await([&] { return done == allowed; });
  });
  EXPECT(done == 50);
}

struct Counted {
  static inline int alive = 0;
  std::vector<int> memory = std::vector<int>(100);
  Counted() { ++alive; }
  ~Counted() { --alive; }
};

void stuck(const char* where, int team) {
  const Counted counted;
  await([] { return false; }, where, team);
  EXPECT(false);
}

void deadlocks() {
  const std::string headline =
      ": runtime error: every team that has not ended is waiting [deadlock]";
  EXPECT(thrown<check_failure>([] { stuck("f.co:2:3", 7); }) ==
         "f.co:2:3" + headline + "\nf.co:2:3: note: team 7 waits");
  const auto inner = [] { run_concurrently_n(2, [](int team) { stuck("f.co:4:5", team); }); };
  const auto last = [] { stuck("f.co:6:7", 2); };
  const std::string report = "f.co:4:5" + headline +
                             "\nf.co:4:5: note: team 0 waits\nf.co:4:5: note: team 1 waits"
                             "\nf.co:6:7: note: team 2 waits";
  EXPECT(thrown<check_failure>([&] { run_concurrently([] {}, inner, last); }) == report);
  EXPECT(thrown<check_failure>([&] { run_concurrently(inner, last, [] {}); }) == report);
  EXPECT(Counted::alive == 0);
}

void exceptions() {
  const auto waits = [] { stuck("f.co:1:1", 0); };
  const auto nested = [&] {
    const Counted counted;
    run_concurrently(waits, waits);
    EXPECT(false);
  };
  const auto fails = [] { throw std::logic_error("first"); };
  const auto too_late = [] { EXPECT(false); };
  EXPECT(thrown<std::logic_error>([&] { run_concurrently(waits, nested, fails, too_late); }) ==
         "first");
  EXPECT(thrown<std::logic_error>([&] {
           run_concurrently(nested, [&] { run_concurrently(waits, fails); });
         }) == "first");

  // A failure that is caught ends only its own crew.
  std::string caught, seen;
  run_concurrently(
      [&] {
        await([&] { return !caught.empty(); });
        seen = caught;
      },
      [&] { caught = thrown<std::logic_error>([&] { run_concurrently(nested, fails); }); });
  EXPECT(seen == "first" && Counted::alive == 0 && ring_of_three(10) == 135);
}

// The buffers of different fibers die in the order of their birth.
void scratch_buffers() {
  const co_scratch<int> outer(100);
  co_fill(outer.data(), -1, co_axis{100, 1});
  int turn = 0;
  run_concurrently_n(3, [&](int member) {
    for (const s64 size : {100, 5000, 400000, 7}) {
      const co_scratch<int> own(size);
      co_fill(own.data(), member, co_axis{size, 1});
      const int wanted = ++turn + 2;
      await([&] { return turn >= std::min(wanted, 12); });
      EXPECT(std::count(own.data(), own.data() + size, member) == size);
    }
  });
  const co_scratch<int> later(100);
  co_fill(later.data(), -2, co_axis{100, 1});
  EXPECT(std::count(outer.data(), outer.data() + 100, -1) == 100);
}

int descend(int kibibytes) {
  volatile char frame[1024];
  frame[0] = 1;
  return kibibytes ? descend(kibibytes - 1) + frame[0] : 0;
}

int main(int count, char** arguments) {
  const std::string mode = count > 1 ? arguments[1] : "";
  if (mode == "overflow") run_concurrently([] { descend(5000); }, [] {}, [] {});
  if (mode == "exit") run_concurrently([] {}, [] { std::exit(7); });
  turns();
  regions_stay_on_the_thread();
  deadlocks();
  exceptions();
  scratch_buffers();
  run_concurrently([] { EXPECT(descend(1500) == 1500); });
  return verdict();
}
