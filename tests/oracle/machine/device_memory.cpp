#include "machine/device_memory.h"

#include <cstdlib>

namespace oracle {
namespace {

constexpr u64 kAlignment = 256, kGap = u64(1) << 32, kLargest = u64(80) << 30;
// Beyond this, pages stay untouched, so that a huge and sparsely used buffer costs nothing.
constexpr u64 kMostGarbage = 256 << 20;

}  // namespace

const Allocation* DeviceMemory::allocate(Allocation::Kind kind, u64 bytes) {
  void* storage = nullptr;
  if (bytes > kLargest || posix_memalign(&storage, kAlignment, std::max<u64>(bytes, 1)))
    return nullptr;
  fill_with_garbage(storage, std::min(bytes, kMostGarbage));
  u64 address = u64(storage);
  if (kind == Allocation::device) {
    address = next_address_ + kAlignment;  // No better aligned than CUDA promises.
    next_address_ += round_up(bytes, kGap) + kGap;
  }
  return &(allocations_[address] = {kind, address, bytes, static_cast<u8*>(storage)});
}

void DeviceMemory::adopt(void* host, u64 bytes) {
  allocations_[u64(host)] = {Allocation::registered, u64(host), bytes, static_cast<u8*>(host)};
}

void DeviceMemory::release(const Allocation& allocation) {
  if (allocation.kind != Allocation::registered) std::free(allocation.storage);
  recent_ = {};
  allocations_.erase(u64(allocation.address));
}

const Allocation* DeviceMemory::find(u64 address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  const Allocation& before = std::prev(after)->second;
  return before.holds(address, 1) ? &before : nullptr;
}

const Allocation& DeviceMemory::holder(u64 address, u64 bytes) const {
  if (const Allocation* found = find(address); found && found->holds(address, bytes)) return *found;
  constexpr u64 kNear = 1 << 24;
  for (const auto& [start, allocation] : allocations_)
    if (address + kNear >= start && address < start + allocation.bytes + kNear)
      fail("out of range: %lu bytes at offset %ld of an allocation of %lu bytes", bytes,
           s64(address - start), allocation.bytes);
  fail("out of range: %lu bytes at 0x%lx, which is %s", bytes, address,
       is_device_address(address) ? "in no live allocation" : "not device memory");
}

DeviceMemory& device_memory() {
  static DeviceMemory& memory = *new DeviceMemory;  // Destructors of the program still use it.
  return memory;
}

}  // namespace oracle
