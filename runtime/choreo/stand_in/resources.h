// What the program has been given, so that bad pointers and handles are errors and not crashes.
#pragma once

#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>

#include "errors.h"

namespace choreo::detail::co_cuda {

using std::size_t;
using Address = std::uintptr_t;

constexpr size_t device_bytes = size_t(80) << 30;

enum class Origin { device, managed, pinned, registered };

struct Allocation {
  void* start;
  size_t bytes;
  Origin origin;
};

struct Event {
  bool is_timed;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

struct Resources {
  std::map<Address, Allocation> allocations;
  size_t device_bytes_used = 0;
  // Handles are numbers that are never used again. 0 to 2 are the default streams.
  Address last_handle = 0xff;
  std::map<Address, unsigned> stream_flags;
  std::map<Address, Event> events;
  std::map<int, size_t> limits;

  const Allocation* holder_of(const void* pointer) const {
    const auto after = allocations.upper_bound(Address(pointer));
    if (after == allocations.begin()) return nullptr;
    const auto& [start, found] = *std::prev(after);
    return Address(pointer) - start < found.bytes ? &found : nullptr;
  }
};

// The resources, for one thread at a time. They outlive static objects, which may still free some.
class Locked {
 public:
  Locked() : guard(shared().mutex) {}
  Resources* operator->() const { return &shared().resources; }

 private:
  struct Shared {
    std::mutex mutex;
    Resources resources;
  };
  static Shared& shared() {
    static Shared& only = *new Shared;
    return only;
  }

  std::lock_guard<std::mutex> guard;
};

inline cudaError_t require_stream(const void* stream) {
  return require(Address(stream) <= 2 || Locked()->stream_flags.count(Address(stream)),
                 cudaErrorInvalidResourceHandle);
}

}  // namespace choreo::detail::co_cuda
