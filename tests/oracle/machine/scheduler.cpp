// Decides, from the seed, which blocks are resident, which warp runs, and when copies land.
#include <numeric>

#include "machine/machine.h"

namespace oracle {
namespace {

// So many idle polls in a row, by every lane that can run at all, are a deadlock.
constexpr u32 kMostPatience = 1 << 13;

class Scheduler {
 public:
  explicit Scheduler(Launch& launch)
      : launch_(launch),
        grid_{launch},
        clusters_{launch.blocks.x / launch.cluster.x, launch.blocks.y / launch.cluster.y,
                  launch.blocks.z / launch.cluster.z} {
    next_cluster_ = random_bits() % clusters_.volume();
    do cluster_step_ = random_bits() % clusters_.volume();
    while (std::gcd(cluster_step_, clusters_.volume()) != 1);
  }

  void run() {
    // Even seeds land a copy when nothing else can happen. The rare exception serves loops that
    // keep busy while they poll.
    const u32 turns_per_landing = seed() % 2 ? 4 : 1 << 16;
    admit_clusters();
    while (!resident_.empty()) {
      if (!grid_.transfers.empty() && one_in(turns_per_landing)) land_a_transfer();
      else if (!run_a_warp()) break_stall();
      if (grid_.progressed) wake_pollers();
      if (a_block_ended_) admit_clusters();
    }
  }

  std::string context;  // where a fault happened

  const Traffic* traffic() const { return grid_.traffic.get(); }

 private:
  // The first warp that can run does, so that those at the back fall far behind.
  bool run_a_warp() {
    const auto found =
        std::find_if(order_.begin(), order_.end(), [](Warp* warp) { return warp->runnable(); });
    if (found == order_.end()) return false;
    Warp& warp = **found;
    try {
      warp.run(1 + random_below(one_in(2) ? 64 : 4096));
    } catch (const Fault&) {
      context =
          text("\n  at %s\n  in thread %d of %s", launch_.program.describe(*warp.current).c_str(),
               warp.thread_index(warp.current_lane), warp.block->name().c_str());
      throw;
    }
    a_block_ended_ = !warp.block->live_warps;
    if (one_in(4)) std::swap(*found, order_[random_below(u32(order_.size()))]);
    return true;
  }

  void land_a_transfer() {
    std::vector<Transfer>& transfers = grid_.transfers;
    std::swap(transfers[random_below(u32(transfers.size()))], transfers.back());
    const Transfer transfer = std::move(transfers.back());
    transfers.pop_back();
    try {
      transfer.land();
    } catch (const Fault&) {
      context = text("\n  at the landing of %s\n  in %s",
                     launch_.program.describe(*transfer.issued_by).c_str(),
                     transfer.into->name().c_str());
      throw;
    }
    grid_.progressed = true;
  }

  void break_stall() {
    if (!grid_.transfers.empty()) return land_a_transfer();
    if (grid_.patience >= kMostPatience) throw Fault{describe_deadlock(order_)};
    grid_.patience *= 2;
    for (Warp* warp : grid_.pollers) warp->stalled = 0;
  }

  void wake_pollers() {
    for (Warp* warp : grid_.pollers) {
      warp->stalled = 0;
      warp->is_polling = false;
      warp->polled.clear();
      for (Thread& thread : warp->threads) thread.idle_polls = 0;
    }
    grid_.pollers.clear();
    grid_.progressed = false;
    grid_.patience = 1;
  }

  void admit_clusters() {
    a_block_ended_ = false;
    for (size_t index = resident_.size(); index--;) {
      const auto& blocks = resident_[index]->blocks;
      if (std::none_of(blocks.begin(), blocks.end(), [](auto& block) { return block->live_warps; }))
        retire(index);
    }
    const u64 room = std::max<u64>(multiprocessors() / launch_.cluster.volume(), 1);
    for (; resident_.size() < room && started_ < clusters_.volume(); ++started_) {
      start_cluster(clusters_.point(next_cluster_));
      next_cluster_ = (next_cluster_ + cluster_step_) % clusters_.volume();
    }
  }

  void retire(size_t index) {
    Cluster* const cluster = resident_[index].get();
    const auto is_its = [=](Warp* warp) { return &warp->block->cluster == cluster; };
    order_.erase(std::remove_if(order_.begin(), order_.end(), is_its), order_.end());
    for (const auto& block : cluster->blocks)
      for (Warp& warp : block->warps) spare_files_.push_back(std::move(warp.registers));
    resident_.erase(resident_.begin() + index);
  }

  void start_cluster(Triple place) {
    Cluster& cluster = *resident_.emplace_back(new Cluster{grid_});
    const Triple size = launch_.cluster;
    for (int rank = 0; rank < int(size.volume()); ++rank) {
      const Triple inner = size.point(rank);
      const Triple id = {place.x * size.x + inner.x, place.y * size.y + inner.y,
                         place.z * size.z + inner.z};
      Block& block = *cluster.blocks.emplace_back(new Block(cluster, id, rank));
      for (size_t index = 0; index < block.warps.size(); ++index)
        start_warp(block, int(index), place);
    }
  }

  void start_warp(Block& block, int index, Triple cluster_place) {
    Warp& warp = block.warps[index];
    warp.grid = &grid_;
    warp.block = &block;
    warp.index = index;
    warp.live = Mask(low_bits(int(launch_.threads.volume()) - index * kLanes));
    provide_registers(warp);
    const Routine& kernel = launch_.program.kernel();
    const u32 shared_start = u32(block.rank) << kRankShift | kSharedStart;
    for (const int lane : Lanes{warp.live}) {
      warp[kernel.frame][lane] = 0;
      warp[kStaticShared][lane] = shared_start;
      warp[kDynamicShared][lane] = shared_start + launch_.dynamic_shared_offset();
      set_special_registers(warp, lane, cluster_place);
      warp.threads[lane].local.resize(kernel.frame_bytes, 0xFF);
    }
    order_.push_back(&warp);
    std::swap(order_.back(), order_[random_below(u32(order_.size()))]);
  }

  void provide_registers(Warp& warp) {
    if (!spare_files_.empty()) {
      warp.registers = std::move(spare_files_.back());
      spare_files_.pop_back();
      return;
    }
    warp.registers.resize(size_t(launch_.program.register_count) * kLanes, 0xFFFFFF7FFFFFFF7F);
    for (const auto& [value, reg] : launch_.program.constants)
      std::fill_n(warp[reg], kLanes, value);
  }

  // In the order of kSpecialRegisters.
  void set_special_registers(Warp& warp, int lane, Triple cluster_place) {
    const Block& block = *warp.block;
    Reg next = kFirstSpecial;
    for (const Triple triple :
         {launch_.threads.point(warp.thread_index(lane)), launch_.threads, block.id, launch_.blocks,
          cluster_place, clusters_, launch_.cluster.point(block.rank), launch_.cluster})
      for (const u32 value : {triple.x, triple.y, triple.z}) warp[next++][lane] = value;
    const u32 sms = multiprocessors(), below = bit(lane) - 1, up_to = below | bit(lane);
    for (const u32 value : {u32(block.rank), u32(launch_.cluster.volume()), u32(lane),
                            u32(warp.index), u32(started_ % sms), sms, launch_.dynamic_shared_bytes,
                            bit(lane), below, up_to, ~up_to, ~below})
      warp[next++][lane] = value;
  }

  Launch& launch_;
  Grid grid_;
  const Triple clusters_;
  u64 started_ = 0, next_cluster_, cluster_step_;  // The step visits each cluster once.
  bool a_block_ended_ = false;
  std::vector<std::unique_ptr<Cluster>> resident_;
  std::vector<Warp*> order_;
  std::vector<std::vector<u64>> spare_files_;
};

}  // namespace

void run_kernel(Launch& launch) {
  Scheduler scheduler(launch);
  const std::string kernel(launch.program.kernel().function->name);
  try {
    scheduler.run();
    if (const Traffic* const traffic = scheduler.traffic())
      traffic->report(kernel, launch.blocks.volume(), launch.threads.volume());
  } catch (const Fault& fault) {
    end_process(text("%s%s\n  in kernel %s, with ORACLE_SEED=%lu", fault.message.c_str(),
                     scheduler.context.c_str(), kernel.c_str(), seed()));
  }
}

}  // namespace oracle
