// Parallel regions, atomics, and the memory that regions use.
#include <set>
#include <thread>

#include "expect.h"

int thread_count() {
#ifdef _OPENMP
  return omp_get_num_threads();
#else
  return 1;
#endif
}

void every_index_runs_once() {
  for (const s64 count : {-1, 0, 1, 2, 3, 17, 1000, 200001})
    for (const double work : {-1.0, -1.0, 10.0, 1e6, 1e12}) {
      std::vector<int> visits(std::max<s64>(count, 0));
      const auto body = [&visits](s64 begin, s64 end) {
        EXPECT(begin < end);
        for (s64 i = begin; i < end; ++i) co_atomic_add(&visits[i], 1);
      };
      co_parallel(count, work, body);
      co_parallel_outer(count, work, body);
      EXPECT(std::count(visits.begin(), visits.end(), 2) == s64(visits.size()));
    }
}

// Run with OMP_NUM_THREADS=3.
void forks_only_where_it_pays() {
#ifdef _OPENMP
  const int team = 3;
#else
  const int team = 1;
#endif
  co_parallel(8, 100, [](s64, s64) { EXPECT(thread_count() == 1); });
  co_parallel(1, 1e9, [](s64, s64) { EXPECT(thread_count() == 1); });
  co_parallel(8, -1, [=](s64, s64) { EXPECT(thread_count() == team); });
  co_parallel(8, 1e9, [=](s64, s64) {
    EXPECT(thread_count() == team);
    co_parallel(8, 1e9, [](s64 begin, s64 end) { EXPECT(begin == 0 && end == 8); });
  });
  co_parallel_outer(2, 1e9, [=](s64, s64) {
    EXPECT(thread_count() == 1);
    co_parallel(8, 1e9, [=](s64, s64) { EXPECT(thread_count() == team); });
  });
  co_parallel_outer(6, 1e9, [=](s64, s64) { EXPECT(thread_count() == team); });
  int serial_ranges = 0;
  for (int entry = 0; entry < 200; ++entry)
    co_parallel(2, -1, [&](s64, s64) { co_atomic_add(&serial_ranges, thread_count() == 1); });
  EXPECT(serial_ranges > 0);
}

void lowest_exception_wins() {
  for (s64 first = 0; first < 100; first += 9) {
    const std::string text = thrown<check_failure>([=] {
      co_parallel(100, first % 2 ? 1e9 : -1, [=](s64 begin, s64 end) {
        const co_scratch<f32> held(1000);
        for (s64 i = begin; i < end; ++i)
          if (i >= first) co_fail("f.co:1:2", "assertion", "at ", i);
      });
    });
    EXPECT(text == "f.co:1:2: runtime error: at " + std::to_string(first) + " [assertion]");
  }
}

template <class T>
void atomics() {
  T sum = 0, least = 100, most = 0, cell = 5;
  co_parallel(100, 1e9, [&](s64 begin, s64 end) {
    for (s64 i = begin; i < end; ++i) {
      co_atomic_add(&sum, 2), co_atomic_sub(&sum, 1);
      co_atomic_min(&least, i + 3), co_atomic_max(&most, i);
    }
  });
  EXPECT(sum == 100 && least == 3 && most == 99);
  EXPECT(co_atomic_exch(&cell, 6) == 5 && co_atomic_cas(&cell, 5, 9) == 6 && cell == 6);
  EXPECT(co_atomic_cas(&cell, 6, 12) == 6 && co_atomic_add(&cell, 0) == 12);
  if constexpr (std::is_integral_v<T>)
    EXPECT(co_atomic_and(&cell, 6) == 12 && co_atomic_or(&cell, 3) == 4 &&
           co_atomic_xor(&cell, 5) == 7 && cell == 2);
  EXPECT(co_atomic_and(&cell, 0) != 0 && cell == 0);
}

bool is_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 64 == 0; }

void nest_scratch(int depth) {
  const s64 count = s64(1) << (depth * 7 % 23);
  const co_scratch<u8> scratch(count, 3);
  u8* data = co_data(scratch);
  EXPECT(is_aligned(data));
  std::memset(data, depth, count * 3);
  for (int i = 0; i < 2 && depth > 0; ++i) nest_scratch(depth - 1 - i * (depth - 1) * 3 / 4);
  EXPECT(data[0] == depth && data[count * 3 - 1] == depth);
}

void scratch_and_results() {
  nest_scratch(10);
  std::thread([] { nest_scratch(6); }).join();
  const co_scratch<s32> huge(3200, 4096), none(0, -4), single;
  co_data(huge)[3200 * 4096 - 1] = *co_data(single) = 1;
  EXPECT(thrown<std::bad_alloc>([] { co_scratch<f64> absurd(s64(1) << 31, s64(1) << 31); }) != "");
  EXPECT(thrown<std::bad_alloc>([] { co_result<u8>(1 << 30, 1 << 30, 1 << 4); }) != "");

  std::vector<spanned_data<s32, 2>> live(20);
  for (int step = 0; step < 100; ++step) {
    auto& result = live[between(0, 19)];
    if (result.data()) EXPECT(result.data()[0] == result.data()[result.element_count() - 1]);
    result = co_result<s32>(between(1, 1500), 700);
    EXPECT(is_aligned(co_data(result)) && co_extent(result, 1) == 700);
    result.data()[0] = result.data()[result.element_count() - 1] = step;
  }
  EXPECT(co_result<f32>().element_count() == 1 && co_result<f32>(-3, 2).element_count() == 0);
#ifdef CHOREO_SANITIZE
  const co_slots slots(1);
  co_reserve(slots, 0, 8);
  EXPECT(std::isnan(co_result<f32>(3)[2]) && std::isnan(*co_storage<f64>(slots, 0)));
  EXPECT(std::isnan(float(*co_data(co_scratch<f16>(1)))));
#endif
}

void loops_reuse_their_scratch() {
#ifndef CHOREO_ASAN
  for (const s64 bytes : {100, 1500000, 6000000}) {
    std::set<const u8*> places;
    for (int iteration = 0; iteration < 50; ++iteration) {
      const co_scratch<u8> first(bytes), second(bytes);
      places.insert({co_data(first), co_data(second)});
    }
    EXPECT(places.size() == 2);
  }
#endif
}

void slots() {
  std::string log;
  const auto token = std::make_shared<int>();
  {
    co_slots futures(3);
    co_reserve(futures, 1, 8), co_reserve(futures, 1, 4000), co_reserve(futures, 1, 16);
    co_storage<s32>(futures, 1)[999] = 4;
    EXPECT(is_aligned(co_storage<s32>(futures, 1)));
    co_complete(futures, 0);
    co_defer(futures, 0, [&log] { log += "a"; });
    co_defer(futures, 2, [&log, token] { log += "dropped"; });
    EXPECT(log == "");
    co_defer(futures, 0, [&log, token, text = std::string(1, 'b')] { log += text; });
    EXPECT(log == "a");
    co_complete(futures, 0), co_complete(futures, 0);
  }
  EXPECT(log == "ab" && token.use_count() == 1);
}

int main() {
  every_index_runs_once();
  forks_only_where_it_pays();
  lowest_exception_wins();
  atomics<u8>(), atomics<s32>(), atomics<s64>();
  atomics<f16>(), atomics<bf16>(), atomics<f32>(), atomics<f64>();
  scratch_and_results();
  loops_reuse_their_scratch();
  slots();
  return verdict();
}
