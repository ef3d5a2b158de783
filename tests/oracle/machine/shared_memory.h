// A block's shared memory, its mbarriers, and what is in flight to and from each word.
#pragma once

#include "ptx/program.h"

namespace oracle {

// A shared address has the block's rank in its cluster from this bit up.
constexpr int kRankShift = 24;
constexpr u32 kSharedStart = 1024;

// Bits 7 to 9 of an address flip as many of bits 4 to 6 as lie within a row of `width` bytes.
constexpr u32 swizzle(u32 address, u32 width, u32 first_row = 0) {
  return address ^ (((address >> 7) - first_row) & (width / 16 - 1)) << 4;
}

struct Mbarrier {
  s32 expected, pending, bytes = 0;
  u64 phase = 0;
  bool last_phase_seen = true;

  void arrive(s32 count);
  void expect(s32 more_bytes);  // negative when they land
  bool has_passed(u32 parity);
  std::string describe() const;

 private:
  void end_phase_if_done();
};

// Hazards are found from marks, not from wrong results, so they show under most schedules.
class SharedMemory {
 public:
  static constexpr u16 kNobody = 0xFFFF;

  SharedMemory(const Program& program, u32 bytes, int threads);

  // Ordinary accesses, by a thread of this block or by kNobody.
  u8* read(u32 address, u32 bytes, u16 thread);
  u8* write(u32 address, u32 bytes, u16 thread);

  // Between its begin and its end, an asynchronous access has the bytes to itself.
  const u8* begin_read(u32 address, u32 bytes, const Instruction& by);
  void end_read(u32 address, u32 bytes);
  void begin_write(u32 address, u32 bytes, const Instruction& by);
  u8* end_write(u32 address, u32 bytes, u16 ordinary_writer = kNobody);

  // TMA and wgmma are ordered after an ordinary access by a fence.proxy.async that follows it,
  // in the thread that made it or in the one that issues them.
  void fence(int thread) { fenced_at_[thread] = ++fence_count_; }
  u32 last_fence(int thread) const { return fenced_at_[thread]; }
  void require_fenced_writes(u32 address, u32 bytes, u32 issuers_fence);
  void require_fenced_reads(u32 address, u32 bytes, u32 issuers_fence);

  void init_mbarrier(u32 address, s32 arrivals);
  void invalidate_mbarrier(u32 address);
  Mbarrier& mbarrier(u32 address);

  static u32 offset_of(u32 address) { return u32(address & low_bits(kRankShift)) - kSharedStart; }

 private:
  struct Word {
    u32 written_at = 0, read_at = 0;  // as counts of fences
    u16 writer = kNobody, reader = kNobody;
    u16 reads_in_flight = 0;
    bool write_in_flight = false, is_mbarrier = false;
    u32 holder = 0;  // the instruction in flight
  };
  struct Words {
    Word *first, *last;
    Word* begin() const { return first; }
    Word* end() const { return last; }
  };

  Words words(u32 address, u32 bytes);
  void claim(Word& word);
  [[noreturn]] void clash(const char* access, const Word& word) const;
  u32 offset_of(const Word& word) const { return u32(&word - words_.data()) * 4; }

  const Program& program_;
  std::vector<u8> bytes_;
  std::vector<Word> words_;
  std::vector<u32> fenced_at_;
  u32 fence_count_ = 0;
  std::map<u32, Mbarrier> mbarriers_;
};

}  // namespace oracle
