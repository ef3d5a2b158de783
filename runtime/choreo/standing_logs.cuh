// The logs of kernels that nobody waits for. Each kernel has one for each device, in pinned memory
// that is never freed, as a CUDA graph may replay the kernel at any time.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "caller.h"
#include "device_log.cuh"

namespace choreo::detail::co_impl {

inline void* allocate_pinned(size_t bytes, const char* where) {
  // A stream capture forbids this call, unless the thread says that it need not be replayed.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  void* memory = nullptr;
  const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
  cudaThreadExchangeStreamCaptureMode(&mode);
  require_success(status, where, "allocate pinned memory");
  return std::memset(memory, 0, bytes);
}

inline bool has_alarm(const co_caller& caller) {
  const volatile unsigned* const alarm = __atomic_load_n(caller.co_alarm, __ATOMIC_ACQUIRE);
  return alarm && *alarm;
}

class StandingLog {
 public:
  StandingLog(s64 bytes, const char* place)
      : head(static_cast<LogHead*>(allocate_pinned(sizeof(LogHead) + bytes, place))),
        capacity(bytes),
        where(place) {}

  // Prints the new warnings, and throws the failure if there is one. Its device must be current.
  void report() {
    const std::lock_guard<std::mutex> lock(mutex);
    volatile LogHead& live = *head;
    if (live.used == reported) return;
    // An entry is claimed before it is written, and other threads may be launching the kernel.
    u64 complete;
    do {
      complete = live.used;
      require_success(cudaDeviceSynchronize(), where, "run the kernel");
    } while (live.used != complete);
    const u8* const start = reinterpret_cast<const u8*>(head + 1);
    const s64 first = lesser(s64(std::exchange(reported, complete)), capacity);
    try {
      replay_entries({start + first, start + lesser(s64(complete), capacity)}, 0, where);
    } catch (const check_failure&) {  // The kernel logs no failure until `failed` is cleared.
      live.used = reported = 0;
      std::atomic_thread_fence(std::memory_order_seq_cst);
      live.failed = 0;
      throw;
    }
  }

  LogHead* const head;

 private:
  const s64 capacity;
  const char* const where;
  u64 reported = 0;  // bytes
  std::mutex mutex;
};

class StandingLogs {
 public:
  static StandingLogs& all() {
    static StandingLogs& logs = *new StandingLogs;  // Other threads may outlive destructors.
    return logs;
  }

  void provide(co_journal& wanted, const void* kernel, const co_caller& caller, const char* where) {
    const std::lock_guard<std::mutex> lock(mutex);
    if (!__atomic_load_n(caller.co_alarm, __ATOMIC_ACQUIRE)) {
      unsigned* const made = static_cast<unsigned*>(allocate_pinned(sizeof(unsigned), where));
      __sync_bool_compare_and_swap(caller.co_alarm, nullptr, made);
    }
    wanted.alarm = *caller.co_alarm;
    wanted.head = logs.try_emplace({caller.co_device, kernel}, wanted.bytes, where).first->second.head;
  }

  std::vector<StandingLog*> of(int device) {
    const std::lock_guard<std::mutex> lock(mutex);
    std::vector<StandingLog*> found;
    for (auto& [key, log] : logs)
      if (key.first == device) found.push_back(&log);
    return found;
  }

 private:
  std::mutex mutex;
  std::map<std::pair<int, const void*>, StandingLog> logs;
};

}  // namespace choreo::detail::co_impl
