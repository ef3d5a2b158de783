// Named barriers, cluster barriers, mbarriers, and setmaxnreg.
#include "ptx/decoder.h"

namespace oracle {
namespace {

// A barrier counts whole warps, however few of their lanes are left.
void arrive(Warp& warp, NamedBarrier& barrier, int expected) {
  const int threads = int(warp.block->warps.size()) * kLanes;
  if (expected % kLanes || expected > threads)
    fail("a barrier cannot wait for %d of %d threads", expected, threads);
  if (barrier.arrivals &&
      (barrier.expected ? barrier.expected : threads) != (expected ? expected : threads))
    fail("other warps came to this barrier with a count of %d, not %d", barrier.expected, expected);
  if (barrier.arrived_warps >> warp.index & 1)
    fail("too many arrivals: the warp came to this barrier again before it completed");
  barrier.arrived_warps |= u64(1) << warp.index;
  barrier.expected = expected;
  barrier.arrivals += kLanes;
  warp.block->release_if_complete(barrier);
}

// The lanes may have come by different instructions, each of which has its own registers.
u64 agreed(Warp& warp, Mask lanes, Reg Instruction::*operand) {
  const auto of = [&](int lane) -> u32 {
    return warp[warp.grid->launch.program.code[warp.pc[lane] - 1].*operand][lane];
  };
  for (const int lane : Lanes{lanes})
    if (of(lane) != of(first_lane(lanes)))
      fail("an operand must be the same in all lanes, but is %#x and %#x", of(first_lane(lanes)),
           of(lane));
  return of(first_lane(lanes));
}

void decode_named_barrier(Decoder& d) {
  using Reduction = NamedBarrier::Reduction;
  const bool reduces = d.take("red"), waits = !d.take("arrive");
  const Reduction reduction = d.take("popc")  ? Reduction::count
                              : d.take("and") ? Reduction::all
                              : d.take("or")  ? Reduction::any
                                              : Reduction::none;
  d.ignore({"cta", "sync", "aligned", "u32", "pred"});
  const Reg result = reduces ? d.destination(0) : Reg(kSink), id = d.source(size_t(reduces));
  const Reg count = d.operand_count() > 1u + 2 * reduces ? d.source(1 + reduces) : Reg(kZero);
  const Condition vote = reduces ? d.condition(d.operand(d.operand_count() - 1)) : Condition{};
  d.instruction.gathers = Instruction::Gathers::live_lanes;
  d.instruction.reschedules = true;
  if (waits && !reduces) d.instruction.meeting = Instruction::Meeting::block_barrier;
  d.instruction.barrier = id;
  d.instruction.expected = count;
  d.run([=](Warp& warp, Mask lanes) {
    const u64 number = agreed(warp, lanes, &Instruction::barrier);
    if (number >= std::size(warp.block->barriers)) fail("there is no barrier %lu", number);
    NamedBarrier& barrier = warp.block->barriers[number];
    barrier.votes += __builtin_popcount(lanes);
    barrier.votes_for += __builtin_popcount(lanes & warp.lanes_where(vote));
    if (waits) {
      barrier.waiters.push_back({&warp, reduction, result});
      warp.blocked = lanes;
    }
    arrive(warp, barrier, int(agreed(warp, lanes, &Instruction::expected)));
  });
}

void decode_cluster_barrier(Decoder& d) {
  const bool waits = d.take_one_of({"arrive", "wait"}) == "wait";
  d.take("aligned");
  d.ignore_ordering();
  d.instruction.reschedules = true;
  d.run([=](Warp& warp, Mask lanes) {
    const Mask early = lanes & warp.at_cluster_barrier;
    if (waits) return early ? warp.retry(early) : void();
    if (early) fail("too many arrivals: a thread came to the cluster's barrier again");
    warp.at_cluster_barrier |= lanes;
    warp.block->cluster.release_if_complete();
  });
}

// Runs `change(warp, lane, shared memory, address)` in each lane.
template <class Change>
void change_mbarrier(Decoder& d, Address at, Change change) {
  d.run([=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) {
      const u32 address = warp.shared_address(lane, at);
      change(warp, lane, warp.block->owner_of(address).shared, address);
    }
    warp.grid->progressed = true;
  });
}

void decode_mbarrier_arrive(Decoder& d, Space space, bool drops) {
  const bool expects = d.take("expect_tx"), counts = !expects && d.operand_count() > 2;
  const Reg state = d.destination(0), amount = expects || counts ? d.source(2) : Reg(kZero);
  d.take("noComplete");
  change_mbarrier(d, d.address(d.operand(1), space),
                  [=](Warp& warp, int lane, SharedMemory& shared, u32 address) {
                    Mbarrier& barrier = shared.mbarrier(address);
                    const s32 given = s32(warp[amount][lane]), count = counts ? given : 1;
                    if (expects) barrier.expect(given);
                    if (drops) barrier.expected -= count;
                    warp[state][lane] = barrier.phase;
                    barrier.arrive(count);
                  });
}

// The state that an arrival returns is the number of its phase, so both forms test a parity.
void decode_mbarrier_wait(Decoder& d, Space space) {
  const bool by_parity = d.take("parity");
  d.instruction.reschedules = true;
  d.run([=, to = d.destination(0), at = d.address(d.operand(1), space), phase = d.source(2)](
            Warp& warp, Mask lanes) {
    Mask waiting = 0;
    for (const int lane : Lanes{lanes}) {
      const u32 address = warp.shared_address(lane, at), given = u32(warp[phase][lane]);
      if (&warp.block->owner_of(address) != warp.block) fail("a wait for another block's mbarrier");
      if (by_parity && given > 1) fail("a parity must be 0 or 1, not %u", given);
      const bool passed = warp.block->shared.mbarrier(address).has_passed(given % 2);
      warp[to][lane] = passed;
      warp.threads[lane].awaited_mbarrier = passed ? 0 : address;
      if (!passed) waiting |= bit(lane);
    }
    if (waiting) warp.idle(waiting);
  });
}

bool decode_mbarrier(Decoder& d) {
  const Space space = d.take_space();
  d.take("b64");
  d.ignore_ordering();
  if (const std::string_view kind = d.take_one_of({"arrive", "arrive_drop"}); !kind.empty()) {
    decode_mbarrier_arrive(d, space, kind == "arrive_drop");
  } else if (d.take("try_wait") || d.take("test_wait")) {
    decode_mbarrier_wait(d, space);
  } else if (d.take("init")) {
    change_mbarrier(d, d.address(d.operand(0), space),
                    [count = d.source(1)](Warp& warp, int lane, SharedMemory& shared, u32 address) {
                      shared.init_mbarrier(address, s32(warp[count][lane]));
                    });
  } else if (d.take("inval")) {
    change_mbarrier(
        d, d.address(d.operand(0), space),
        [](Warp&, int, SharedMemory& shared, u32 at) { shared.invalidate_mbarrier(at); });
  } else if (const int sign = d.take("expect_tx") - d.take("complete_tx")) {
    change_mbarrier(
        d, d.address(d.operand(0), space),
        [=, bytes = d.source(1)](Warp& warp, int lane, SharedMemory& shared, u32 address) {
          shared.mbarrier(address).expect(sign * s32(warp[bytes][lane]));
        });
  } else {
    return false;
  }
  return true;
}

u64 registers_allowed(const Function& kernel) {
  if (const u64 given = kernel.product_of(".maxnreg")) return given;
  const u64 threads = std::max(kernel.product_of(".maxntid"), kernel.product_of(".reqntid"));
  if (!threads) fail("setmaxnreg needs launch bounds, or ptxas drops it");
  const u64 blocks = std::max<u64>(kernel.product_of(".minnctapersm"), 1);
  return std::min<u64>(65536 / round_up(round_up(threads, kLanes) * blocks, 128) / 8 * 8, 256);
}

// ptxas gives each thread what the launch bounds allow, but no more than any warp grows to.
int registers_at_start(const Program& program) {
  u64 most_wanted = 0;
  for (const Instruction& instruction : program.code) {
    const Statement& statement = *instruction.statement;
    if (statement.words[0] == "setmaxnreg" && statement.words.at(1) == "inc")
      most_wanted = std::max(most_wanted, statement.operands[0].value);
  }
  const u64 allowed = registers_allowed(*program.kernel().function);
  return int(most_wanted ? std::min(allowed, most_wanted) : allowed);
}

void decode_setmaxnreg(Decoder& d) {
  const bool grows = d.take_one_of({"inc", "dec"}) == "inc";
  const int wanted = int(d.literal(0));
  if (wanted < 24 || wanted > 256 || wanted % 8) fail("%d is not a register count", wanted);
  d.ignore({"sync", "aligned", "u32"});
  d.instruction.gathers = Instruction::Gathers::whole_warp;
  d.instruction.reschedules = true;
  d.run([=](Warp& warp, Mask lanes) {
    const Program& program = warp.grid->launch.program;
    const int held = warp.register_limit ? warp.register_limit : registers_at_start(program);
    if (grows ? wanted < held : wanted > held)
      fail("setmaxnreg goes the wrong way: the warp has %d registers", held);
    if (wanted - held > warp.block->spare_registers) return warp.retry(lanes);
    warp.block->spare_registers -= wanted - held;
    warp.register_limit = wanted;
    warp.grid->progressed = true;
  });
}

}  // namespace

bool decode_barrier(Decoder& d) {
  if (d.name == "barrier" && d.take("cluster")) decode_cluster_barrier(d);
  else if (d.name == "bar" || d.name == "barrier") decode_named_barrier(d);
  else if (d.name == "setmaxnreg") decode_setmaxnreg(d);
  else return d.name == "mbarrier" && decode_mbarrier(d);
  return true;
}

}  // namespace oracle
