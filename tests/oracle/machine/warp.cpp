// How the lanes of one warp run, diverge, meet again, and reach memory.
#include <utility>

#include "machine/machine.h"

namespace oracle {

u64 clock_ticks = 0;

namespace {

using Gathers = Instruction::Gathers;

void move_to(Warp& warp, Mask lanes, u32 pc) {
  for (const int lane : Lanes{lanes}) warp.pc[lane] = pc;
}

// Adds the lanes to those that wait at this instruction, and returns those that may run it now.
Mask gather(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Instruction>& code = warp.grid->launch.program.code;
  Mask arrived = lanes;
  for (const int lane : Lanes{warp.gathering}) {
    const Instruction& theirs = code[warp.pc[lane]];
    const bool meets =
        theirs.meeting != Instruction::Meeting::here && theirs.meeting == instruction.meeting;
    if (meets || &theirs == &instruction) arrived |= bit(lane);
  }
  Mask ready = 0;
  for (const int lane : Lanes{arrived}) {
    const Mask members = instruction.gathers == Gathers::members
                             ? Mask(warp[code[warp.pc[lane]].members][lane])
                             : kAllLanes;
    if (!(members & bit(lane))) fail("lane %d is not in its own member mask", lane);
    if (!(members & warp.live & ~arrived)) ready |= bit(lane);
  }
  warp.gathering = (warp.gathering | lanes) & ~ready;
  return ready;
}

void execute(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.current_lane = first_lane(lanes);
  if (instruction.gathers == Gathers::whole_warp && lanes != kAllLanes)
    fail("this needs all 32 lanes of the warp, and has only 0x%08x", lanes);
  if (!warp.products.in_flight.empty()) warp.products.check_registers(instruction);
  instruction.action->run(warp, lanes);
  if (warp.grid->traffic) warp.grid->traffic->finish(lanes);
}

// Runs lanes that are at the same place, until they part or catch up with others at `others`.
void run_together(Warp& warp, Mask lanes, u32 pc, u32 others, int& steps) {
  const Instruction* const code = warp.grid->launch.program.code.data();
  for (; steps > 0 && pc < others; --steps) {
    const Instruction& instruction = code[pc];
    Mask active = lanes & warp.lanes_where(instruction.guard);
    warp.current = &instruction;
    ++clock_ticks;
    const bool must_gather = instruction.gathers != Gathers::nobody && active != warp.live;
    if (!active) {
      ++pc;
    } else if (!instruction.action && active == lanes) {
      pc = instruction.target;
    } else if (instruction.action && !must_gather && !instruction.reschedules) {
      execute(warp, instruction, active);
      ++pc;
    } else {
      --steps;
      move_to(warp, lanes & ~active, pc + 1);
      move_to(warp, active, instruction.action ? pc : instruction.target);
      if (!instruction.action) return;
      if (must_gather) active = gather(warp, instruction, active);
      for (const int lane : Lanes{active}) ++warp.pc[lane];
      if (active) execute(warp, instruction, active);
      return;
    }
  }
  move_to(warp, lanes, pc);
}

u8* within(std::vector<u8>& memory, u64 address, u32 bytes, const char* name) {
  if (address > memory.size() || bytes > memory.size() - address)
    fail("out of range: %u bytes at offset %ld of %zu bytes of %s", bytes, s64(address),
         memory.size(), name);
  return &memory[address];
}

}  // namespace

// The lanes that are furthest behind go first, so that branches join again. But nothing promises
// that lanes keep step, so at times some of them run ahead, unless requests are being counted.
void Warp::run(int steps) {
  Mask chosen = !grid->traffic && one_in(8) ? Mask(random_bits()) : kAllLanes;
  if (!(chosen & runnable())) chosen = kAllLanes;
  while (steps > 0 && (chosen & runnable())) {
    u32 earliest = ~u32(0), others = ~u32(0);
    Mask together = 0;
    for (const int lane : Lanes{chosen & runnable()}) {
      if (pc[lane] < earliest) {
        others = earliest;
        earliest = pc[lane];
        together = 0;
      }
      if (pc[lane] == earliest) together |= bit(lane);
      else others = std::min(others, pc[lane]);
    }
    run_together(*this, together, earliest, others, steps);
  }
}

u64 Warp::uniform(Reg reg, Mask lanes, u64 mask) {
  const u64* const values = (*this)[reg];
  const u64 value = values[first_lane(lanes)] & mask;
  for (const int lane : Lanes{lanes})
    if ((values[lane] & mask) != value)
      fail("an operand must be the same in all lanes, but is 0x%lx and 0x%lx", value,
           values[lane] & mask);
  return value;
}

u8* Warp::locate(int lane, Space space, u64 address, u32 bytes, bool writes) {
  current_lane = lane;
  if (address & (bytes - 1)) fail("misaligned: %u bytes at 0x%lx", bytes, address);
  if (space == Space::generic)
    for (const Space windowed : {Space::shared, Space::local, Space::parameter})
      if (address - window_of(windowed) < kWindowBytes) {
        space = windowed;
        address -= window_of(windowed);
        break;
      }
  if (grid->traffic) grid->traffic->note(lane, space, address, bytes, writes);
  switch (space) {
    case Space::shared: {
      Block& owner = block->owner_of(u32(address));
      const u16 thread = &owner == block ? thread_index(lane) : SharedMemory::kNobody;
      return writes ? owner.shared.write(u32(address), bytes, thread)
                    : owner.shared.read(u32(address), bytes, thread);
    }
    case Space::local: return within(threads[lane].local, address, bytes, "local memory");
    case Space::parameter:
      if (writes) fail("a write to a kernel's parameter");
      return within(grid->launch.parameters, address, bytes, "parameters");
    default: return grid->memory.locate(address, bytes);
  }
}

u32 Warp::shared_address(int lane, const Address& at) {
  current_lane = lane;
  const u64 address = (*this)[at.base][lane] + at.offset;
  if (at.space != Space::shared && address - kSharedWindow >= kWindowBytes)
    fail("0x%lx is not an address in shared memory", address);
  return u32(address);
}

u8* Warp::locate_global(int lane, const Address& at, u64 bytes, u64 alignment) {
  const u64 address = (*this)[at.base][lane] + at.offset;
  if (address % alignment) fail("misaligned: 0x%lx is not a multiple of %lu", address, alignment);
  return grid->memory.locate(address, bytes);
}

void Warp::idle(Mask lanes) {
  if (!is_polling) grid->pollers.push_back(this);
  is_polling = true;
  for (const int lane : Lanes{lanes})
    if (++threads[lane].idle_polls >= grid->patience) stalled |= bit(lane);
}

void Warp::poll(Mask lanes, u64 address) {
  constexpr size_t kRemembered = 64;
  const u64 place = address ^ std::exchange(trail, 0);
  const bool again = std::find(polled.begin(), polled.end(), place) != polled.end();
  if (!again && polled.size() == kRemembered) polled.clear();
  if (!again) polled.push_back(place);
  idle(again ? lanes : 0);
}

void Warp::retry(Mask lanes) {
  for (const int lane : Lanes{lanes}) --pc[lane];
  idle(lanes);
}

void Warp::sleep_until(Mask lanes, std::function<void()> finish) {
  if (!lanes) return;
  asleep |= lanes;
  const auto wake = [=] {
    finish();
    asleep &= ~lanes;
  };
  grid->transfers.push_back({block, current, false, wake});
}

void Warp::exit(Mask lanes) {
  if (!products.in_flight.empty()) fail("a thread exits with a wgmma in flight");
  live &= ~lanes;
  gathering = 0;  // They may have waited for these lanes, so they try again.
  grid->progressed = true;
  block->live_warps -= !live;
  block->settle_after_exit();
}

void Thread::land_copies(SharedMemory& shared, int thread, u64 below_number, u64 below_group) {
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->number < below_number && copy->group < below_group; ++copy) {
    u8* const to = shared.end_write(copy->to, copy->bytes, u16(thread));
    std::fill(std::copy_n(copy->from, copy->valid_bytes, to), to + copy->bytes, 0);
  }
  copies.erase(copies.begin(), copy);
}

void Thread::finish_stores(u64 below_group, bool only_reads) {
  auto store = stores.begin();
  for (; store != stores.end() && store->group < below_group; ++store) {
    if (store->read) store->read();
    store->read = nullptr;
    if (!only_reads) store->write();
  }
  if (!only_reads) stores.erase(stores.begin(), store);
}

// nvcc copies accumulators from one virtual register to another while they are in flight, and
// ptxas removes those moves. So a move only passes the mark on.
void Products::check_registers(const Instruction& instruction) {
  if (instruction.in_flight == Instruction::InFlight::accumulate) return;
  u64 source_group = 0;
  for (const Reg reg : instruction.reads) source_group = std::max(source_group, written_by[reg]);
  if (instruction.in_flight == Instruction::InFlight::rename) {
    for (const Reg reg : instruction.writes) written_by[reg] = reg == kSink ? 0 : source_group;
    return;
  }
  if (source_group > finished_group) fail("a read of an accumulator whose wgmma is in flight");
  for (const Reg reg : instruction.writes)
    if (std::max(written_by[reg], read_by[reg]) > finished_group)
      fail("a write to a register whose wgmma is in flight");
}

}  // namespace oracle
