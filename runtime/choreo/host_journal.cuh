// Host memory that kernels log to, so that a launch whose checks pass allocates and copies nothing.
#pragma once

#include <new>

#include "device_log.cuh"

namespace choreo::detail::co_impl {

// One for each host thread, which waits for every launch that has a log. All devices reach it.
class HostJournal {
 public:
  static constexpr size_t size = 64 << 10;  // a multiple of every page size

  ~HostJournal() {
    if (!memory) return;
    if (cudaHostUnregister(memory) != cudaSuccess) cudaGetLastError();
    ::operator delete(memory, std::align_val_t(size));
  }

  // Empties it, and gives the device's address of it; null if memory cannot be pinned.
  LogHead* open(const char* where) {
    if (!memory) memory = ::operator new(size, std::align_val_t(size));
    // The memory is ours and only registered, so that a cudaDeviceReset shows here.
    cudaPointerAttributes found = attributes_of(memory, where);
    if (found.type != cudaMemoryTypeHost) {
      if (cudaHostRegister(memory, size, cudaHostRegisterPortable | cudaHostRegisterMapped))
        return cudaGetLastError(), nullptr;
      found = attributes_of(memory, where);
    }
    new (memory) LogHead();
    return static_cast<LogHead*>(found.devicePointer);
  }

  void replay(s64 capacity, const char* where) const {
    const auto* const head = static_cast<const LogHead*>(memory);
    if (!head->used) return;
    const auto* const entries = reinterpret_cast<const u8*>(head + 1);
    replay_entries({entries, entries + lesser(s64(head->used), capacity)}, head->used, where);
  }

 private:
  void* memory = nullptr;
};

inline HostJournal& host_journal() {
  static thread_local HostJournal journal;
  return journal;
}

}  // namespace choreo::detail::co_impl
