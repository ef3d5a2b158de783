// The barriers of blocks and clusters, and what must hold when a block ends.
#include "machine/machine.h"

namespace oracle {
namespace {

u32 shared_bytes_of(const Launch& launch) {
  return launch.dynamic_shared_bytes ? launch.dynamic_shared_offset() + launch.dynamic_shared_bytes
                                     : u32(launch.program.static_shared_bytes);
}

void require_whole_warpgroups(const Block& block) {
  for (size_t first = 0; first < block.warps.size(); first += 4)
    for (size_t other = first + 1; other < first + 4; ++other) {
      const Warp& leader = block.warps[first];
      const bool exists = other < block.warps.size();
      const u64 issued = exists ? block.warps[other].products.issued : 0;
      if (issued != leader.products.issued)
        fail("a warpgroup is split: warp %zu issued %lu wgmmas, and warp %zu issued %lu", first,
             leader.products.issued, other, issued);
      if ((exists ? block.warps[other].register_limit : 0) != leader.register_limit)
        fail("a warpgroup is split: warps %zu and %zu differ in setmaxnreg", first, other);
    }
}

void end(Block& block) {
  Grid& grid = block.cluster.grid;
  const auto refuse = [&](const Instruction* copy) {
    fail("the block exits with a bulk copy outstanding\n  from %s",
         grid.launch.program.describe(*copy).c_str());
  };
  const auto is_ours = [&](const Transfer& transfer) { return transfer.into == &block; };
  for (const Transfer& transfer : grid.transfers)
    if (is_ours(transfer) && transfer.is_bulk) refuse(transfer.issued_by);
  grid.transfers.erase(std::remove_if(grid.transfers.begin(), grid.transfers.end(), is_ours),
                       grid.transfers.end());
  for (Warp& warp : block.warps)
    for (Thread& thread : warp.threads) {
      for (const BulkStore& store : thread.stores)
        if (store.read) refuse(store.issued_by);
      thread.finish_stores(~u64(0), false);
    }
  require_whole_warpgroups(block);
}

}  // namespace

Block::Block(Cluster& parent, Triple place, int rank_in_cluster)
    : cluster(parent),
      id(place),
      rank(rank_in_cluster),
      shared(parent.grid.launch.program, shared_bytes_of(parent.grid.launch),
             int(parent.grid.launch.threads.volume())),
      warps((parent.grid.launch.threads.volume() + kLanes - 1) / kLanes),
      live_warps(int(warps.size())) {}

Block& Block::owner_of(u32 shared_address) {
  const u32 wanted = shared_address >> kRankShift;
  if (int(wanted) == rank) return *this;
  if (wanted >= cluster.blocks.size()) fail("out of range: shared address 0x%x", shared_address);
  Block& owner = *cluster.blocks[wanted];
  if (!owner.live_warps) fail("%s has exited, and its shared memory is gone", owner.name().c_str());
  return owner;
}

void Block::release_if_complete(NamedBarrier& barrier) {
  if (!barrier.arrivals) return;
  if (barrier.arrivals < (barrier.expected ? barrier.expected : live_warps * kLanes)) return;
  using Reduction = NamedBarrier::Reduction;
  for (const auto& [warp, reduction, result] : barrier.waiters) {
    const u64 value = reduction == Reduction::all   ? barrier.votes_for == barrier.votes
                      : reduction == Reduction::any ? barrier.votes_for > 0
                                                    : barrier.votes_for;
    std::fill_n((*warp)[result], kLanes, value);
    warp->blocked = 0;
  }
  barrier = {};
}

// Threads that have exited count as having arrived, but only at barriers that wait for everyone.
void Block::settle_after_exit() {
  for (NamedBarrier& barrier : barriers) release_if_complete(barrier);
  cluster.release_if_complete();
  if (!live_warps) end(*this);
}

void Cluster::release_if_complete() {
  for (const auto& block : blocks)
    for (const Warp& warp : block->warps)
      if (warp.live & ~warp.at_cluster_barrier) return;
  for (const auto& block : blocks)
    for (Warp& warp : block->warps) warp.at_cluster_barrier = 0;
  grid.progressed = true;
}

}  // namespace oracle
