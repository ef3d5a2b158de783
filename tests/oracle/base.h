// What every part of the oracle uses: integers, faults, settings and random numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace oracle {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s32 = int32_t;
using s64 = int64_t;

// Whoever catches it knows where it happened, and ends the process.
struct Fault {
  std::string message;
};

[[gnu::format(printf, 1, 2)]] std::string text(const char* format, ...);
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void fail(const char* format, ...);
[[noreturn]] void end_process(const std::string& message);

u64 seed();             // ORACLE_SEED
int multiprocessors();  // ORACLE_SMS

u64 random_bits();
inline u32 random_below(u32 limit) { return u32((random_bits() >> 32) * limit >> 32); }
inline bool one_in(u32 count) { return random_below(count) == 0; }

// Bytes that are a NaN or huge in every float type, and never zero.
void fill_with_garbage(void* start, size_t bytes);

template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

inline u64 read_bytes(const u8* from, int bytes) {
  u64 value = 0;
  switch (bytes) {  // Constant sizes keep memcpy inline.
    case 1: return *from;
    case 2: std::memcpy(&value, from, 2); return value;
    case 4: std::memcpy(&value, from, 4); return value;
    default: std::memcpy(&value, from, 8); return value;
  }
}

inline void write_bytes(u8* to, int bytes, u64 value) {
  switch (bytes) {
    case 1: *to = u8(value); break;
    case 2: std::memcpy(to, &value, 2); break;
    case 4: std::memcpy(to, &value, 4); break;
    default: std::memcpy(to, &value, 8);
  }
}

constexpr u64 low_bits(int count) { return count >= 64 ? ~u64(0) : (u64(1) << count) - 1; }
constexpr u64 round_up(u64 value, u64 step) { return (value + step - 1) / step * step; }

// A set of a warp's lanes.
using Mask = u32;
constexpr int kLanes = 32;
constexpr Mask kAllLanes = ~Mask(0);

constexpr Mask bit(int lane) { return Mask(1) << lane; }
inline int first_lane(Mask mask) { return __builtin_ctz(mask); }

// `for (int lane : Lanes{mask})`
struct Lanes {
  Mask left;
  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  bool operator!=(Lanes other) const { return left != other.left; }
  void operator++() { left &= left - 1; }
  int operator*() const { return first_lane(left); }
};

}  // namespace oracle
