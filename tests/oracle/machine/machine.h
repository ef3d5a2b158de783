// The state of a running kernel: its grid, the resident clusters, their blocks, warps and threads.
#pragma once

#include <functional>

#include "machine/device_memory.h"
#include "machine/shared_memory.h"
#include "machine/traffic.h"

namespace oracle {

// A generic address is a window plus an address in its space, or else a global address.
constexpr u64 kWindowBytes = u64(1) << 32;
constexpr u64 kSharedWindow = u64(1) << 48;
constexpr u64 kLocalWindow = kSharedWindow + kWindowBytes;
constexpr u64 kParameterWindow = kLocalWindow + kWindowBytes;
constexpr u64 kFunctionWindow = kParameterWindow + kWindowBytes;  // plus the number in the module

constexpr u64 window_of(Space space) {
  return space == Space::shared      ? kSharedWindow
         : space == Space::local     ? kLocalWindow
         : space == Space::parameter ? kParameterWindow
                                     : 0;
}

constexpr u64 kFrameAlignment = 128;

struct Block;
struct Cluster;
struct Grid;

struct Triple {
  u32 x = 1, y = 1, z = 1;

  u64 volume() const { return u64(x) * y * z; }
  Triple point(u64 index) const { return {u32(index % x), u32(index / x % y), u32(index / x / y)}; }
};

struct Call {
  const Routine* callee;
  u32 return_to;
  u64 result_address;
  std::vector<u64> saved_registers;  // only in a recursion
};

// A cp.async that has not landed.
struct AsyncCopy {
  u64 number, group;
  u32 to, bytes, valid_bytes;
  const u8* from;
};

// A bulk copy out of shared memory, which reads its source and later writes its destination.
struct BulkStore {
  u64 group;
  const Instruction* issued_by;
  std::function<void()> read, write;  // `read` is empty once it has run
};

struct Thread {
  std::vector<u8> local;
  std::vector<Call> calls;
  std::vector<AsyncCopy> copies;
  std::vector<BulkStore> stores;
  u64 copies_issued = 0, copy_groups = 0, store_groups = 0;
  u32 idle_polls = 0;
  u32 awaited_mbarrier = 0;  // for the report of a deadlock

  void land_copies(SharedMemory& shared, int thread, u64 below_number, u64 below_group);
  void finish_stores(u64 below_group, bool only_reads);
};

// The wgmmas of a warp. Their results are there at once, but may not be used before the wait.
struct Products {
  struct Reading {
    u64 group;
    std::vector<u32> pieces;  // shared addresses of 16 bytes each
  };

  // Groups count from 1.
  u64 open_group = 1, finished_group = 0, issued = 0;
  bool fenced = false;
  std::vector<Reading> in_flight;
  std::vector<u64> written_by, read_by;  // for each register, the last group

  void check_registers(const Instruction& instruction);
};

struct Warp {
  u64* operator[](Reg reg) { return &registers[size_t(reg) * kLanes]; }
  Mask lanes_where(Condition condition) {
    if (condition.reg == kZero) return condition.negated ? kAllLanes : 0;
    const u64* const values = (*this)[condition.reg];
    Mask set = 0;
    for (int lane = 0; lane < kLanes; ++lane) set |= Mask(values[lane] & 1) << lane;
    return condition.negated ? ~set : set;
  }
  // The value of an operand that all the lanes must agree on.
  u64 uniform(Reg reg, Mask lanes, u64 mask = low_bits(32));
  u16 thread_index(int lane) const { return u16(index * kLanes + lane); }
  Mask runnable() const { return live & ~(gathering | blocked | asleep | stalled); }

  // Each fails unless the bytes exist and may be touched now. An access is aligned to its size.
  u8* locate(int lane, Space space, u64 address, u32 bytes, bool writes);
  u8* locate(int lane, const Address& at, u32 bytes, bool writes) {
    return locate(lane, at.space, (*this)[at.base][lane] + at.offset, bytes, writes);
  }
  u32 shared_address(int lane, const Address& at);
  u8* locate_global(int lane, const Address& at, u64 bytes, u64 alignment);

  // The lanes found nothing new. If they go on like that, others run; if nobody can, it is a
  // deadlock.
  void idle(Mask lanes);
  void poll(Mask lanes, u64 address);  // idle if it has read there before
  void retry(Mask lanes);              // idle, and run this instruction again
  void exit(Mask lanes);
  // The lanes stop until the scheduler runs `finish`, so that the others see the work unfinished.
  void sleep_until(Mask lanes, std::function<void()> finish);

  void run(int steps);

  Grid* grid = nullptr;
  Block* block = nullptr;
  int index = 0;
  std::vector<u64> registers;
  u32 pc[kLanes] = {};
  Mask live = 0;
  Mask gathering = 0;  // wait for other lanes
  Mask blocked = 0;    // wait at a named barrier
  Mask asleep = 0;     // wait for their own copies or products
  Mask stalled = 0;    // poll in vain
  Mask at_cluster_barrier = 0;
  Thread threads[kLanes];
  Products products;
  int register_limit = 0;  // once setmaxnreg has changed it
  bool is_polling = false;
  std::vector<u64> polled;
  u64 trail =
      0;  // A hash of where it has read since its last poll. A spin leaves the same each time.

  // For messages.
  const Instruction* current = nullptr;
  int current_lane = 0;
};

struct NamedBarrier {
  enum class Reduction { none, count, all, any };
  struct Waiter {
    Warp* warp;
    Reduction reduction;
    Reg result;
  };

  int expected = 0;  // threads; 0 for the whole block
  u64 arrived_warps = 0;
  int arrivals = 0, votes = 0, votes_for = 0;
  std::vector<Waiter> waiters;
};

struct Block {
  Block(Cluster& cluster, Triple id, int rank);

  // The block of the cluster that the address is in.
  Block& owner_of(u32 shared_address);
  void release_if_complete(NamedBarrier& barrier);
  void settle_after_exit();
  std::string name() const { return text("block (%u, %u, %u)", id.x, id.y, id.z); }

  Cluster& cluster;
  const Triple id;
  const int rank;
  SharedMemory shared;
  std::vector<Warp> warps;
  int live_warps = 0;
  NamedBarrier barriers[16];
  int spare_registers = 0;  // for each lane of one warp; setmaxnreg gives and takes them
};

struct Cluster {
  void release_if_complete();

  Grid& grid;
  std::vector<std::unique_ptr<Block>> blocks = {};
};

// Asynchronous work that an mbarrier or a sleeping thread waits for. The scheduler lands it.
struct Transfer {
  Block* into;
  const Instruction* issued_by;
  bool is_bulk;
  std::function<void()> land;
};

struct Launch {
  const Program& program;
  Triple blocks, threads, cluster;
  u32 dynamic_shared_bytes;
  std::vector<u8> parameters;

  u32 dynamic_shared_offset() const {
    return u32(round_up(program.static_shared_bytes, program.dynamic_shared_alignment));
  }
};

// The program's own way to end a kernel. The host sees an error code.
struct Trap {
  bool is_assertion;
};

struct Grid {
  Launch& launch;
  DeviceMemory& memory = device_memory();
  std::vector<Transfer> transfers = {};
  std::vector<Warp*> pollers = {};
  bool progressed = false;  // Something changed that a polling lane might be waiting for.
  std::unique_ptr<Traffic> traffic = Traffic::is_wanted() ? std::make_unique<Traffic>() : nullptr;
  u32 patience = 1;         // A lane stalls after this many idle polls.
};

// Runs the kernel to its end. Throws Trap, and ends the process on a fault.
void run_kernel(Launch& launch);
// Counts instructions, over all kernels.
extern u64 clock_ticks;
std::string describe_deadlock(const std::vector<Warp*>& warps);

}  // namespace oracle
