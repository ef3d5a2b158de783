// A kernel and the functions that it calls, decoded once and ready to run.
#pragma once

#include <memory>

#include "ptx/syntax.h"

namespace oracle {

struct Warp;

// Constants and special registers are registers too, so that an operand is always just a number.
using Reg = u32;

// These come first. The scheduler sets them when a block starts.
enum FixedRegister : Reg {
  kZero,
  kSink,  // `_`
  kCarry,
  kStaticShared,
  kDynamicShared,
  kFirstSpecial,  // then one for each of kSpecialRegisters
};

// clang-format off
constexpr std::string_view kSpecialRegisters[] = {
    "%tid.x", "%tid.y", "%tid.z",
    "%ntid.x", "%ntid.y", "%ntid.z",
    "%ctaid.x", "%ctaid.y", "%ctaid.z",
    "%nctaid.x", "%nctaid.y", "%nctaid.z",
    "%clusterid.x", "%clusterid.y", "%clusterid.z",
    "%nclusterid.x", "%nclusterid.y", "%nclusterid.z",
    "%cluster_ctaid.x", "%cluster_ctaid.y", "%cluster_ctaid.z",
    "%cluster_nctaid.x", "%cluster_nctaid.y", "%cluster_nctaid.z",
    "%cluster_ctarank", "%cluster_nctarank",
    "%laneid", "%warpid", "%smid", "%nsmid", "%dynamic_smem_size",
    "%lanemask_eq", "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge",
};
// clang-format on

struct Address {
  Reg base = kZero;
  u64 offset = 0;
  Space space = Space::generic;
};

struct Condition {
  Reg reg = kZero;
  bool negated = true;  // By default it always holds.
};

struct Action {
  virtual ~Action() = default;
  virtual void run(Warp& warp, Mask lanes) const = 0;
};

struct Instruction {
  // Which lanes must arrive before it runs.
  enum class Gathers { nobody, members, live_lanes, whole_warp };
  // Lanes at different instructions of one such kind meet each other.
  enum class Meeting { here, warp_barrier, block_barrier };
  // What it may do with the registers of a wgmma in flight.
  enum class InFlight { nothing, rename, accumulate };

  std::unique_ptr<Action> action;  // None for a branch.
  u32 target = 0;                  // of a branch
  Condition guard;
  bool reschedules = false;  // It may move, stop or wake lanes.
  Gathers gathers = Gathers::nobody;
  Meeting meeting = Meeting::here;
  Reg members = kZero, barrier = kZero, expected = kZero;  // what lanes that meet must agree on
  InFlight in_flight = InFlight::nothing;
  std::vector<Reg> reads, writes;
  const Statement* statement = nullptr;
};

// Where a parameter or result lies in a frame.
struct Slot {
  u64 offset, bytes;
};

struct Routine {
  const Function* function = nullptr;
  u32 entry = 0;
  Reg frame = kZero;  // holds the local address of its frame
  u64 frame_bytes = 0;
  std::vector<Slot> results, parameters;
  std::vector<Reg> registers;
};

struct Program {
  Program(const Module& module, const Function& kernel);

  const Routine& kernel() const { return *routines[0]; }
  std::string describe(const Instruction& at) const { return module.describe(*at.statement); }

  const Module& module;
  std::vector<Instruction> code;
  std::vector<std::unique_ptr<Routine>> routines;
  Reg register_count = kFirstSpecial + Reg(std::size(kSpecialRegisters));
  std::map<u64, Reg> constants = {{0, kZero}};
  u64 parameter_bytes = 0, static_shared_bytes = 0, dynamic_shared_alignment = 16;
};

}  // namespace oracle
