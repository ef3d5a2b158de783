// The memory that kernels can reach by global addresses.
#pragma once

#include <map>

#include "base.h"

namespace oracle {

struct Allocation {
  enum Kind { device, managed, pinned, registered };

  Kind kind = device;
  u64 address = 0, bytes = 0;
  u8* storage = nullptr;

  bool holds(u64 start, u64 count) const {
    return start - address <= bytes && count <= bytes - (start - address);
  }
};

// Addresses of device memory mean nothing to the host, which crashes if it follows one. They are
// far apart and never used twice, so that an overrun or a stale pointer hits nothing.
class DeviceMemory {
 public:
  const Allocation* allocate(Allocation::Kind kind, u64 bytes);  // null if there is no room
  void adopt(void* host, u64 bytes);
  void release(const Allocation& allocation);

  const Allocation* find(u64 address) const;
  static bool is_device_address(u64 address) { return address >= kFirstAddress; }

  // Fails unless all the bytes lie in one allocation.
  u8* locate(u64 address, u64 bytes) {
    if (!recent_.holds(address, bytes)) recent_ = holder(address, bytes);
    return recent_.storage + (address - recent_.address);
  }

 private:
  static constexpr u64 kFirstAddress = u64(1) << 49;

  const Allocation& holder(u64 address, u64 bytes) const;

  std::map<u64, Allocation> allocations_;
  Allocation recent_;
  u64 next_address_ = kFirstAddress;
};

DeviceMemory& device_memory();

}  // namespace oracle
