#include "machine/shared_memory.h"

namespace oracle {

constexpr s32 kLargestCount = (1 << 20) - 1;

void Mbarrier::arrive(s32 count) {
  if (count < 1 || count > pending)
    fail("too many arrivals: %d more on an mbarrier %s", count, describe().c_str());
  if (!last_phase_seen)
    fail("too many arrivals: one on an mbarrier %s, and no wait has seen the phase before end",
         describe().c_str());
  pending -= count;
  end_phase_if_done();
}

void Mbarrier::expect(s32 more_bytes) {
  bytes += more_bytes;
  if (std::abs(bytes) > kLargestCount) fail("an mbarrier cannot count %d bytes", bytes);
  end_phase_if_done();
}

void Mbarrier::end_phase_if_done() {
  if (pending || bytes) return;
  ++phase;
  pending = expected;
  last_phase_seen = false;
}

bool Mbarrier::has_passed(u32 parity) {
  const bool passed = phase % 2 != parity;
  last_phase_seen |= passed;
  return passed;
}

std::string Mbarrier::describe() const {
  return text("in phase %lu, which lacks %d of %d arrivals and %d bytes", phase, pending, expected,
              bytes);
}

SharedMemory::SharedMemory(const Program& program, u32 bytes, int threads)
    : program_(program), bytes_(bytes), words_((bytes + 3) / 4), fenced_at_(threads) {
  fill_with_garbage(bytes_.data(), bytes);
}

inline SharedMemory::Words SharedMemory::words(u32 address, u32 bytes) {
  const u32 offset = offset_of(address);
  if (u64(offset) + bytes > bytes_.size())
    fail("out of range: %u bytes at offset %d of %zu bytes of shared memory", bytes, s32(offset),
         bytes_.size());
  return {words_.data() + offset / 4, words_.data() + (offset + bytes + 3) / 4};
}

void SharedMemory::clash(const char* access, const Word& word) const {
  fail("%s shared memory at offset %u, which is still being %s\n  by %s", access, offset_of(word),
       word.write_in_flight ? "written" : "read",
       program_.describe(program_.code[word.holder]).c_str());
}

inline void SharedMemory::claim(Word& word) {
  if (word.write_in_flight || word.reads_in_flight) clash("a write to", word);
  word.is_mbarrier = false;
}

u8* SharedMemory::read(u32 address, u32 bytes, u16 thread) {
  for (Word& word : words(address, bytes)) {
    if (word.write_in_flight) clash("a read of", word);
    word.reader = thread;
    word.read_at = fence_count_;
  }
  return &bytes_[offset_of(address)];
}

u8* SharedMemory::write(u32 address, u32 bytes, u16 thread) {
  for (Word& word : words(address, bytes)) {
    claim(word);
    word.writer = thread;
    word.written_at = fence_count_;
  }
  return &bytes_[offset_of(address)];
}

const u8* SharedMemory::begin_read(u32 address, u32 bytes, const Instruction& by) {
  for (Word& word : words(address, bytes)) {
    if (word.write_in_flight) clash("a read of", word);
    ++word.reads_in_flight;
    word.holder = u32(&by - program_.code.data());
  }
  return &bytes_[offset_of(address)];
}

void SharedMemory::end_read(u32 address, u32 bytes) {
  for (Word& word : words(address, bytes)) --word.reads_in_flight;
}

void SharedMemory::begin_write(u32 address, u32 bytes, const Instruction& by) {
  for (Word& word : words(address, bytes)) {
    claim(word);
    word.write_in_flight = true;
    word.holder = u32(&by - program_.code.data());
  }
}

u8* SharedMemory::end_write(u32 address, u32 bytes, u16 ordinary_writer) {
  for (Word& word : words(address, bytes)) {
    word.write_in_flight = false;
    word.reader = kNobody;
  }
  return write(address, bytes, ordinary_writer);
}

void SharedMemory::require_fenced_writes(u32 address, u32 bytes, u32 issuers_fence) {
  for (const Word& word : words(address, bytes))
    if (word.writer != kNobody &&
        std::max(fenced_at_[word.writer], issuers_fence) <= word.written_at)
      fail("missing fence.proxy.async after thread %d wrote shared memory at offset %u",
           word.writer, offset_of(word));
}

void SharedMemory::require_fenced_reads(u32 address, u32 bytes, u32 issuers_fence) {
  for (const Word& word : words(address, bytes))
    if (word.reader != kNobody && std::max(fenced_at_[word.reader], issuers_fence) <= word.read_at)
      fail("missing fence.proxy.async after thread %d read shared memory at offset %u", word.reader,
           offset_of(word));
}

void SharedMemory::init_mbarrier(u32 address, s32 arrivals) {
  if (address % 8) fail("misaligned: an mbarrier at offset %u", offset_of(address));
  if (arrivals < 1 || arrivals > kLargestCount)
    fail("an mbarrier cannot expect %d arrivals", arrivals);
  for (Word& word : words(address, 8)) {
    claim(word);
    word.is_mbarrier = true;
  }
  mbarriers_.insert_or_assign(offset_of(address), Mbarrier{arrivals, arrivals});
}

void SharedMemory::invalidate_mbarrier(u32 address) {
  mbarrier(address);
  mbarriers_.erase(offset_of(address));
}

Mbarrier& SharedMemory::mbarrier(u32 address) {
  const auto found = mbarriers_.find(offset_of(address));
  if (found == mbarriers_.end())
    fail("no mbarrier is initialised at offset %d of shared memory", s32(offset_of(address)));
  for (const Word& word : words(address, 8))
    if (!word.is_mbarrier) fail("the mbarrier at offset %u was overwritten", offset_of(address));
  return found->second;
}

}  // namespace oracle
