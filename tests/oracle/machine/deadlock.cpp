// Says what each stuck thread of a block waits for.
#include "machine/machine.h"

namespace oracle {
namespace {

std::string wait_of(Warp& warp, int lane) {
  const Program& program = warp.grid->launch.program;
  Block& block = *warp.block;
  const u32 pc = warp.pc[lane];
  if (warp.gathering & bit(lane))
    return "for other lanes of the warp\n    at " + program.describe(program.code[pc]);
  for (const NamedBarrier& barrier : block.barriers)
    for (const NamedBarrier::Waiter& waiter : barrier.waiters)
      if (waiter.warp == &warp)
        return text("for barrier %td, which has %d of %d threads\n    at %s",
                    &barrier - block.barriers, barrier.arrivals,
                    barrier.expected ? barrier.expected : block.live_warps * kLanes,
                    program.describe(program.code[pc - 1]).c_str());
  // A lane stalls just after the instruction that polls, unless it is to run that one again.
  const std::string_view next = program.code[pc].statement->words[0];
  if (next == "setmaxnreg")
    return text("for more registers than the %d that other warps gave up\n    at %s",
                block.spare_registers, program.describe(program.code[pc]).c_str());
  if (next == "barrier") return "for the cluster\n    at " + program.describe(program.code[pc]);
  const std::string place = program.describe(program.code[pc - 1]);
  if (const u32 address = warp.threads[lane].awaited_mbarrier)
    return text("for the mbarrier at offset %u, %s\n    at %s", SharedMemory::offset_of(address),
                block.shared.mbarrier(address).describe().c_str(), place.c_str());
  return "in a loop\n    at " + place;
}

}  // namespace

std::string describe_deadlock(const std::vector<Warp*>& warps) {
  const auto stuck =
      std::find_if(warps.begin(), warps.end(), [](Warp* warp) { return warp->live; });
  std::string report = "deadlock";
  for (const auto& block : (*stuck)->block->cluster.blocks) {
    const int threads = int(block->warps.size()) * kLanes;
    const auto wait_of_thread = [&](int thread) {
      if (thread == threads) return std::string();
      Warp& warp = block->warps[thread / kLanes];
      return warp.live & bit(thread % kLanes) ? wait_of(warp, thread % kLanes) : std::string();
    };
    std::string wait = wait_of_thread(0);
    for (int first = 0, thread = 1; thread <= threads; ++thread) {
      const std::string next = wait_of_thread(thread);
      if (next == wait) continue;
      if (!wait.empty())
        report += text("\n  threads %d to %d of %s wait %s", first, thread - 1,
                       block->name().c_str(), wait.c_str());
      first = thread;
      wait = next;
    }
  }
  return report;
}

}  // namespace oracle
