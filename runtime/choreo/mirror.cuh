// Buffers that both the host and the device use: a copy on each side, updated when it is needed.
#pragma once

#include "changes.cuh"
#include "merge.cuh"
#include "session.cuh"

namespace choreo::detail {

enum co_side { co_host, co_device };

namespace co_impl {

// The memory of one buffer, or of several arguments that overlap.
struct Mirrored {
  co_side home;
  std::uintptr_t begin, end;  // at home
  bool is_managed;            // Then both sides use it in place.
  bool is_current[2];
  size_t skew = 0;  // Arguments of different types stay aligned if `begin` keeps its last bits.
  DeviceMemory on_device = {};
  std::unique_ptr<u8[]> on_host = {};
  std::unique_ptr<u8[]> original = {};  // What the copy of an argument held before it was written.
  void (*merge)(u8*, const u8*, const u8*, size_t, const char*) = nullptr;

  // Null if the other side has no copy yet.
  u8* start(co_side side) const {
    if (side == home || is_managed) return reinterpret_cast<u8*>(begin);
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

inline void* relocated(const co_session& session, co_side side, void* address);

}  // namespace co_impl

// Nothing has written a fresh buffer.
enum co_origin { co_fresh, co_fresh_on_device, co_argument };

// All arguments must have their mirrors before any is used.
class co_mirror {
 public:
  template <class T>
  co_mirror(co_session& owner, co_origin origin, T* data, s64 count)
      : session(owner),
        begin(reinterpret_cast<std::uintptr_t>(data)),
        end(begin + co_impl::greater(count, 0) * sizeof(T)),
        element(sizeof(T)),
        is_argument(origin == co_argument),
        holds_pointers(std::is_pointer_v<T>) {
    const cudaMemoryType type = is_argument ? admit(data) : cudaMemoryTypeUnregistered;
    const bool is_on_device = type == cudaMemoryTypeDevice || origin == co_fresh_on_device;
    const co_side home = is_on_device ? co_device : co_host;
    const bool is_managed = type == cudaMemoryTypeManaged;
    memory.reset(new co_impl::Mirrored{home, begin, end, is_managed, {true, true}});
    memory->is_current[home == co_host ? co_device : co_host] = !is_argument;
    for (co_mirror* other : session.mirrors)
      if (is_argument && other->begin < end && begin < other->end) join(other->memory);
    session.mirrors.push_back(this);
  }
  co_mirror(const co_mirror&) = delete;

  // What an argument was given before a check failed reaches the caller, as on a CPU.
  ~co_mirror() {
    try {
      if (is_argument) co_send_home();
    } catch (const check_failure&) {  // The first failure is already on its way.
    }
    session.mirrors.pop_back();
  }

  void co_migrate(co_side side, bool writes) {
    if (memory->is_managed) return side == co_host ? session.finish_all() : void();
    const bool is_away = side != memory->home;
    if (is_away && side == co_device) session.lend_copy();
    if (is_argument && is_away && writes && !memory->original) keep_original();
    if (!memory->is_current[side]) {
      session.finish_all();
      if (is_away) fill_copy(side);
      for (co_mirror* other : session.mirrors)
        if (!is_away && other->memory == memory && other->written_away) other->write_back();
      if (side == co_device) session.finish_uploads();
      memory->is_current[side] = true;
    }
    if (!writes) return;
    memory->is_current[side == co_host ? co_device : co_host] = false;
    written_away |= is_away;
  }

  // For a buffer that may be device memory.
  template <class Byte = u8>
  void co_migrate_to_write() {
    memory->merge = co_impl::merge_on_device<Byte>;
    co_migrate(co_host, true);
  }

  void co_send_home() {
    if (!memory->is_managed) co_migrate(memory->home, false);
  }

 private:
  friend void* co_impl::relocated(const co_session&, co_side, void*);

  cudaMemoryType admit(const void* data) {
    const cudaPointerAttributes found = co_impl::attributes_of(data, session.where);
    if (found.type == cudaMemoryTypeDevice) session.admit(data, found.device);
    if (found.type == cudaMemoryTypeManaged) session.admit_managed();
    return found.type;
  }

  void join(std::shared_ptr<co_impl::Mirrored> absorbed) {
    memory->begin = co_impl::lesser(memory->begin, absorbed->begin);
    memory->end = co_impl::greater(memory->end, absorbed->end);
    memory->skew = memory->begin % sizeof(u64);
    for (co_mirror* other : session.mirrors)
      if (other->memory == absorbed) other->memory = memory;
  }

  // If the copy is not current, `fill_copy` follows and does the rest.
  void keep_original() {
    const size_t bytes = memory->end - memory->begin;
    std::unique_ptr<u8[]> kept(new u8[bytes]);
    if (memory->home == co_host && memory->is_current[co_device])
      co_impl::download(kept.get(), memory->start(co_device), bytes, session.where);
    if (memory->home == co_device && memory->is_current[co_host])
      std::memcpy(kept.get(), memory->start(co_host), bytes);
    memory->original = std::move(kept);
  }

  void fill_copy(co_side side) {
    const size_t bytes = memory->end - memory->begin;
    u8* const host = memory->provided(co_host, session.where);
    u8* const device = memory->provided(co_device, session.where);
    u8* const original = memory->original.get();
    if (side == co_host) co_impl::download(host, device, bytes, session.where);
    if (original) std::copy_n(host, bytes, original);
    if (side == co_host) return;
    if (holds_pointers) relocate_all(host, bytes, co_device);
    // Other host threads may be writing their parts, and the copy must equal `original`.
    co_impl::upload(device, original ? original : host, bytes, session.where);
    if (holds_pointers) relocate_all(host, bytes, co_host);
  }

  // Only the elements of an argument that have changed go home. The rest may be read-only memory,
  // or the part of another host thread.
  void write_back() {
    const char* const where = session.where;
    const size_t skipped = begin - memory->begin, bytes = end - begin;
    u8* const host = memory->provided(co_host, where) + skipped;
    u8* const device = memory->provided(co_device, where) + skipped;
    if (!is_argument && memory->home == co_device) {
      co_impl::upload(device, host, bytes, where);
    } else if (!is_argument) {
      co_impl::download(host, device, bytes, where);
      if (holds_pointers) relocate_all(host, bytes, co_host);
    } else if (u8* const original = memory->original.get() + skipped; memory->home == co_device) {
      size_t runs = 0;
      co_impl::for_each_change(host, original, bytes, element, [&](size_t, size_t) { ++runs; });
      if (runs > 32 && memory->merge)
        memory->merge(device, host, original, bytes, where);
      else
        co_impl::for_each_change(host, original, bytes, element, [=](size_t at, size_t length) {
          co_impl::upload(device + at, host + at, length, where);
        });
      std::copy_n(host, bytes, original);
    } else {
      const size_t most = co_impl::lesser(bytes, size_t(4) << 20);
      const std::unique_ptr<u8[]> staging(new u8[most]);
      u8* const staged = staging.get();
      for (size_t done = 0; done < bytes; done += most) {
        const size_t part = co_impl::lesser(most, bytes - done);
        co_impl::download(staged, device + done, part, where);
        co_impl::for_each_change(staged, original + done, part, element, [=](size_t at, size_t length) {
          std::memcpy(host + done + at, staged + at, length);
          std::memcpy(original + done + at, staged + at, length);
        });
      }
    }
    written_away = false;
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
  size_t element;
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
