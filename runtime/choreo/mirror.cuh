// Buffers that both the host and the device use: a copy on each side, updated when it is needed.
#pragma once

#include <vector>

#include "device_memory.cuh"

namespace choreo::detail {

enum co_side { co_host, co_device };

class co_mirror;

// The mirrors of one call of a Choreo function.
struct co_session {
  const char* where;
  std::vector<co_mirror*> mirrors = {};
};

namespace co_impl {

// The memory of one buffer, or of several arguments that overlap.
struct Mirrored {
  co_side home;
  std::uintptr_t begin, end;  // at home
  bool is_current[2];
  size_t skew = 0;  // Arguments of different types stay aligned if `begin` keeps its last bits.
  DeviceMemory on_device = {};
  std::unique_ptr<u8[]> on_host = {};

  // Null if the other side has no copy yet.
  u8* start(co_side side) const {
    if (side == home) return reinterpret_cast<u8*>(begin);
    u8* const allocated = side == co_device ? on_device.get() : on_host.get();
    return allocated ? allocated + skew : nullptr;
  }
  u8* provided(co_side side, const char* where) {
    if (side == home || start(side)) return start(side);
    if (side == co_device)
      on_device = allocate_on_device(skew + end - begin, where);
    else
      on_host.reset(new u8[skew + end - begin]);
    return start(side);
  }
};

inline co_side side_of(const void* address, const char* where) {
  cudaPointerAttributes found;
  require_success(cudaPointerGetAttributes(&found, address), where, "inspect a global argument");
  const bool on_device = found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged;
  return on_device ? co_device : co_host;
}

inline void* relocated(const co_session& session, co_side side, void* address);

}  // namespace co_impl

// `co_fresh`: nothing has written the buffer. `co_global`: it may be device memory.
enum co_origin { co_fresh, co_argument, co_global };

// All arguments must have their mirrors before any is used.
class co_mirror {
 public:
  template <class T>
  co_mirror(co_session& owner, co_origin origin, T* data, s64 count)
      : session(owner),
        begin(reinterpret_cast<std::uintptr_t>(data)),
        end(begin + co_impl::greater(count, 0) * sizeof(T)),
        is_argument(origin != co_fresh),
        holds_pointers(std::is_pointer_v<T>) {
    const co_side home = origin == co_global ? co_impl::side_of(data, session.where) : co_host;
    memory.reset(new co_impl::Mirrored{home, begin, end, {true, true}});
    memory->is_current[home == co_host ? co_device : co_host] = !is_argument;
    for (co_mirror* other : session.mirrors)
      if (is_argument && other->begin < end && begin < other->end) join(other->memory);
    session.mirrors.push_back(this);
  }
  co_mirror(const co_mirror&) = delete;

  // What an argument was given before a check failed reaches the caller, as on a CPU.
  ~co_mirror() {
    try {
      if (is_argument) co_migrate(memory->home, false);
    } catch (const check_failure&) {  // The first failure is already on its way.
    }
    session.mirrors.pop_back();
  }

  void co_migrate(co_side side, bool writes) {
    if (!memory->is_current[side]) {
      if (side != memory->home) transfer(side, memory->begin, memory->end);
      // Only what was written goes home: the other arguments may be read-only memory.
      for (co_mirror* other : session.mirrors)
        if (side == memory->home && other->memory == memory && other->written_away) {
          transfer(side, other->begin, other->end);
          other->written_away = false;
        }
      memory->is_current[side] = true;
    }
    if (!writes) return;
    memory->is_current[side == co_host ? co_device : co_host] = false;
    written_away |= side != memory->home;
  }

  void co_send_home() { co_migrate(memory->home, false); }

 private:
  friend void* co_impl::relocated(const co_session&, co_side, void*);

  void join(std::shared_ptr<co_impl::Mirrored> absorbed) {
    memory->begin = co_impl::lesser(memory->begin, absorbed->begin);
    memory->end = co_impl::greater(memory->end, absorbed->end);
    memory->skew = memory->begin % sizeof(u64);
    for (co_mirror* other : session.mirrors)
      if (other->memory == absorbed) other->memory = memory;
  }

  void transfer(co_side side, std::uintptr_t from, std::uintptr_t to) {
    const char* const where = session.where;
    u8* const host = memory->provided(co_host, where) + (from - memory->begin);
    u8* const device = memory->provided(co_device, where) + (from - memory->begin);
    if (side == co_host) co_impl::download(host, device, to - from, where);
    if (holds_pointers) relocate_all(host, to - from, side);
    if (side == co_host) return;
    co_impl::upload(device, host, to - from, where);
    if (holds_pointers) relocate_all(host, to - from, co_host);
  }

  // The data pointers of futures must point to the side that reads them.
  void relocate_all(u8* pointers, std::size_t bytes, co_side side) const {
    for (u8* next = pointers; next < pointers + bytes; next += sizeof(void*)) {
      void* address;
      std::memcpy(&address, next, sizeof address);
      address = co_impl::relocated(session, side, address);
      std::memcpy(next, &address, sizeof address);
    }
  }

  co_session& session;
  std::uintptr_t begin, end;
  bool is_argument, holds_pointers, written_away = false;
  std::shared_ptr<co_impl::Mirrored> memory;
};

inline void* co_impl::relocated(const co_session& session, co_side side, void* address) {
  const co_side from = side == co_host ? co_device : co_host;
  for (const co_mirror* mirror : session.mirrors) {
    Mirrored& memory = *mirror->memory;
    const auto start = reinterpret_cast<std::uintptr_t>(memory.start(from));
    const auto offset = reinterpret_cast<std::uintptr_t>(address) - start;
    if (start && offset < memory.end - memory.begin)
      return memory.provided(side, session.where) + offset;
  }
  return address;
}

// The same element of a mirrored buffer on one side.
template <class T>
T* co_relocate(const co_session& session, co_side side, T* address) {
  return static_cast<T*>(co_impl::relocated(session, side, static_cast<void*>(address)));
}

}  // namespace choreo::detail
