// Parallel regions on OpenMP threads.
#pragma once

#include <chrono>
#include <exception>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

#include "quota.h"
#include "streaming.h"

namespace choreo::detail {
namespace co_impl {

using RangeFunction = void (*)(const void* closure, s64 begin, s64 end);

// The only place that calls a body. Stores cannot alias a local copy, so captures stay in
// registers.
template <class Body>
void run_range(const void* closure, s64 begin, s64 end) {
  Body body = *static_cast<const Body*>(closure);
  body(begin, end);
}

// Vector code does this many scalar operations in the few microseconds that a fork costs.
constexpr double min_fork_work = 65536;

// A fiber's regions stay on its thread, as their bodies may wait for other fibers.
inline thread_local bool runs_fibers = false;

// OpenMP's default is a thread for each processor. Any other number was asked for, and stands.
constexpr s64 allowed_threads(s64 wanted, s64 processors, s64 quota) {
  return wanted == processors ? lesser(wanted, quota) : wanted;
}

#ifdef _OPENMP

// Both are 0 until they have been read. Threads that race to do so store the same.
inline s64 known_quota = 0, known_processors = 0;

CHOREO_COLD s64 learn_quota() {
  const s64 quota = std::getenv("OMP_NUM_THREADS") ? no_quota : read_quota("");
  __atomic_store_n(&known_processors, omp_get_num_procs(), __ATOMIC_RELAXED);
  __atomic_store_n(&known_quota, quota, __ATOMIC_RELEASE);
  return quota;
}

inline s64 free_threads() {
  if (runs_fibers || omp_in_parallel()) return 1;
  s64 quota = __atomic_load_n(&known_quota, __ATOMIC_ACQUIRE);
  if (!quota) quota = learn_quota();
  const s64 processors = __atomic_load_n(&known_processors, __ATOMIC_RELAXED);
  return allowed_threads(omp_get_max_threads(), processors, quota);
}

// GNU OpenMP would make a forked child wait for threads that only its parent has. Once they are
// dismissed, each process starts its own.
#if defined(_LIBGOMP_OMP_LOCK_DEFINED) && (__GNUC__ >= 9 || defined(__clang__))
inline void co_dismiss_threads() { omp_pause_resource_all(omp_pause_soft); }
inline const int co_fork_handler = pthread_atfork(co_dismiss_threads, nullptr, nullptr);
#endif

#ifdef __x86_64__
inline s64 ticks() { return s64(__builtin_ia32_rdtsc()); }
constexpr float min_fork_ticks = 12000;  // 3 to 6 microseconds
#else
inline s64 ticks() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
constexpr float min_fork_ticks = 4000;
#endif

#if defined(__linux__) && defined(_GNU_SOURCE)
inline int current_core() { return sched_getcpu(); }

// Linux may wake a worker on the caller's core while another is idle. Each then spins for a whole
// time slice as it waits for the other, in every region, so the worker moves itself.
inline void leave_core(int core, s64 team) {
  cpu_set_t allowed;
  if (core < 0 || current_core() != core || sched_getaffinity(0, sizeof allowed, &allowed)) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (CPU_COUNT(&allowed) >= team && !sched_setaffinity(0, sizeof others, &others))
    sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
inline int current_core() { return -1; }
inline void leave_core(int, s64) {}
#endif

// Each thread owns a lane: a contiguous run of chunks, the same on every entry, which keeps caches
// warm. A thread that has finished its lane takes chunks from the others.
class Region {
 public:
  Region(RangeFunction range_function, const void* body, s64 begin, s64 end, s64 threads,
         s64 splits)
      : function(range_function), closure(body), first(begin), count(end - begin), team(threads) {
    lane_count = lesser(lesser(threads, max_lanes), count);
    lane_chunks = splits * ((threads + max_lanes - 1) / max_lanes);
    chunk_count = failed_chunk = lane_count * lane_chunks;
    // When there is plenty, cut where vector loops and cache lines are not split.
    grain = count >= 1024 * chunk_count ? 64 : 1;
    for (s64 lane = 0; lane < lane_count; ++lane) lanes[lane].taken = 0;
  }

  // Returns the ticks that all threads together spent working.
  s64 run() {
    co_stream_fence();
    const int callers_core = current_core();
#pragma omp parallel num_threads(int(team))
    {
      if (omp_get_thread_num()) leave_core(callers_core, team);
      work(omp_get_thread_num());
    }
    if (failure) std::rethrow_exception(failure);
    return busy_ticks;
  }

 private:
  static constexpr s64 max_lanes = 64;

  s64 boundary(s64 chunk) const {
    if (chunk == chunk_count) return first + count;
    const s64 grains = count / grain;
    return first +
           (grains / chunk_count * chunk + grains % chunk_count * chunk / chunk_count) * grain;
  }

  void work(s64 thread) noexcept {
    s64 spent = 0;
    for (s64 step = 0; step < lane_count; ++step) {
      const s64 lane = (thread + step) % lane_count;
      s64* taken = &lanes[lane].taken;
      while (__atomic_load_n(taken, __ATOMIC_RELAXED) < lane_chunks) {
        const s64 index = __atomic_fetch_add(taken, 1, __ATOMIC_RELAXED);
        if (index < lane_chunks) spent += run_chunk(lane * lane_chunks + index);
      }
    }
    co_stream_fence();
    __atomic_fetch_add(&busy_ticks, spent, __ATOMIC_RELAXED);
  }

  // Chunks below a failed one still run, so the exception is the one that a serial run would throw.
  s64 run_chunk(s64 chunk) noexcept {
    const s64 begin = boundary(chunk), end = boundary(chunk + 1);
    if (begin == end || chunk > __atomic_load_n(&failed_chunk, __ATOMIC_RELAXED)) return 0;
    const s64 started = ticks();
    try {
      function(closure, begin, end);
    } catch (...) {
#pragma omp critical(co_region_failure)
      if (chunk < failed_chunk) {
        __atomic_store_n(&failed_chunk, chunk, __ATOMIC_RELAXED);
        failure = std::current_exception();
      }
    }
    return ticks() - started;
  }

  RangeFunction function;
  const void* closure;
  s64 first, count, team, grain, lane_count, lane_chunks, chunk_count, failed_chunk;
  std::exception_ptr failure;
  alignas(64) s64 busy_ticks = 0;
  struct alignas(64) Lane {
    s64 taken;
  } lanes[max_lanes];
};

// `forks` is the work as a multiple of the least that is worth a fork.
CHOREO_OUTLINE s64 fork_range(RangeFunction function, const void* closure, s64 begin, s64 end,
                              s64 threads, double forks) {
  const s64 splits = s64(greater(1.0, lesser(forks / double(2 * threads), 16.0)));
  return Region(function, closure, begin, end, threads, splits).run();
}

// A larger team takes longer to start and to join.
inline bool pays_for_fork(double forks, s64 threads) { return forks >= 1 + double(threads / 16); }

// Whether a region that holds further regions should leave the cores to those.
inline bool inner_fills_better(s64 count, double work, s64 threads) {
  if (work < 0) return count < threads;
  const s64 places = (count + threads - 1) / threads * threads;
  const bool leaves_cores_idle = double(count) < 0.8 * double(places);
  return leaves_cores_idle && pays_for_fork(work / double(count) / min_fork_work, threads);
}

// Runs a region of unknown cost, guided by the ticks that one instance took last time (0: not
// known).
CHOREO_OUTLINE void run_timed(RangeFunction function, const void* closure, s64 count, s64 threads,
                              u32& history) {
  const u32 remembered = __atomic_load_n(&history, __ATOMIC_RELAXED);
  double forks = remembered ? double(float_of(remembered)) * double(count) / min_fork_ticks : 1e9;
  s64 done = 0, spent = 0;
  if (!pays_for_fork(forks, threads)) {
    // Time a part first, in case this entry is much heavier than the last.
    const s64 started = ticks();
    done = (count + 7) / 8;
    function(closure, 0, done);
    spent = ticks() - started;
    forks = double(spent) / double(done) * double(count - done) / min_fork_ticks / 4;
    if (!pays_for_fork(forks, threads)) {
      function(closure, done, count);
      done = count;
      spent = ticks() - started;
    }
  }
  if (done < count) spent += fork_range(function, closure, done, count, threads, forks);
  __atomic_store_n(&history, bits_of(float(greater(spent, 1)) / float(count)), __ATOMIC_RELAXED);
}

CHOREO_OUTLINE void run_region(RangeFunction function, const void* closure, s64 count, double work,
                               bool outer, u32& history) {
  const s64 threads = free_threads();
  if (threads > 1 && !(outer && inner_fills_better(count, work, threads))) {
    if (work < 0) return run_timed(function, closure, count, threads, history);
    if (pays_for_fork(work / min_fork_work, threads)) {
      fork_range(function, closure, 0, count, threads, work / min_fork_work);
      return;
    }
  }
  function(closure, 0, count);
}

#else

inline s64 free_threads() { return 1; }

#endif

template <class Body>
CHOREO_INLINE void start_region(s64 count, [[maybe_unused]] double work,
                                [[maybe_unused]] bool outer, const Body& body) {
  if (count <= 0) return;
#ifdef _OPENMP
  static u32 history = 0;  // Every lambda has its own type, so this is one per call site.
  if (count > 1 && (work < 0 || work >= min_fork_work)) {
    // Hidden from g++, which would inline a copy on a path that it thinks too rare to vectorise.
    RangeFunction function = run_range<Body>;
    asm("" : "+r"(function));
    return run_region(function, &body, count, work, outer, history);
  }
#endif
  run_range<Body>(&body, 0, count);
}

}  // namespace co_impl

inline s64 co_processors() { return co_impl::free_threads(); }

// Calls body(begin, end) on ranges that cover [0, count). `work` estimates the scalar operations of
// the whole region, and is negative if unknown.
template <class Body>
CHOREO_INLINE void co_parallel(s64 count, double work, const Body& body) {
  co_impl::start_region(count, work, false, body);
}

// How many of `count` iterations each thread of such a region would take.
CHOREO_INLINE s64 co_share(s64 count, double work) {
  using namespace co_impl;
  const double forks = work < 0 ? 1e9 : work / min_fork_work;
  const s64 threads = forks < 2 ? 1 : s64(lesser(double(free_threads()), forks));
  return greater((count + threads - 1) / threads, 1);
}

// co_parallel for a body that holds further regions.
template <class Body>
CHOREO_INLINE void co_parallel_outer(s64 count, double work, const Body& body) {
  co_impl::start_region(count, work, true, body);
}

}  // namespace choreo::detail
