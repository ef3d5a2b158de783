// cp.async, and bulk copies with or without a tensor map.
#include "instructions/reduction.h"
#include "machine/tensor_map.h"

namespace oracle {
namespace {

// Runs `body(warp, lane)` in each lane.
template <class Body>
void for_each_thread(Decoder& d, Body body) {
  d.run([=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) {
      warp.current_lane = lane;
      body(warp, lane);
    }
  });
}

u64 all_but_the_last(u64 groups, u64 count) { return groups - std::min(groups, count); }

void decode_small_copy(Decoder& d) {
  const bool has_policy = d.take("L2::cache_hint");
  d.ignore({"ca", "cg", "shared", "shared::cta", "global", "L2::64B", "L2::128B", "L2::256B"});
  const Address to = d.address(d.operand(0), Space::shared);
  const Address from = d.address(d.operand(1), Space::global);
  const u32 bytes = u32(d.literal(2));
  const bool is_cut = d.operand_count() > 3u + has_policy;
  const bool may_skip = is_cut && d.is_predicate(d.operand(3));
  const Reg cut = d.source(is_cut ? 3 : 2);
  for_each_thread(d, [=](Warp& warp, int lane) {
    const u32 address = warp.shared_address(lane, to);
    const u32 valid = !may_skip ? u32(warp[cut][lane]) : warp[cut][lane] & 1 ? 0 : bytes;
    if (address % bytes) fail("misaligned: %u bytes at shared address 0x%x", bytes, address);
    if (valid > bytes) fail("out of range: %u of %u bytes are to be read", valid, bytes);
    const u8* const source = valid ? warp.locate_global(lane, from, valid, bytes) : nullptr;
    if (const auto& traffic = warp.grid->traffic) {
      traffic->note(lane, Space::global, warp[from.base][lane] + from.offset, valid, false);
      traffic->note(lane, Space::shared, address, bytes, true);
    }
    warp.block->shared.begin_write(address, bytes, *warp.current);
    Thread& thread = warp.threads[lane];
    thread.copies.push_back(
        {thread.copies_issued++, thread.copy_groups, address, bytes, valid, source});
  });
}

void decode_small_wait(Decoder& d, bool commits) {
  d.instruction.reschedules = true;
  d.run([=, left = commits ? 0 : d.literal(0)](Warp& warp, Mask lanes) {
    Mask waiting = 0;
    for (const int lane : Lanes{lanes}) {
      Thread& thread = warp.threads[lane];
      thread.copy_groups += commits;
      if (!thread.copies.empty()) waiting |= bit(lane);
    }
    warp.sleep_until(waiting, [=, &warp] {
      for (const int lane : Lanes{waiting}) {
        Thread& thread = warp.threads[lane];
        thread.land_copies(warp.block->shared, warp.thread_index(lane), ~u64(0),
                           all_but_the_last(thread.copy_groups, left));
      }
    });
  });
}

void decode_arrival_after_copies(Decoder& d) {
  const bool is_extra = !d.take("noinc");
  d.ignore({"arrive", "b64"});
  for_each_thread(d, [=, at = d.address(d.operand(0), d.take_space())](Warp& warp, int lane) {
    const u32 address = warp.shared_address(lane, at);
    warp.block->shared.mbarrier(address).pending += is_extra;
    const auto land = [=, &warp, issued = warp.threads[lane].copies_issued] {
      warp.threads[lane].land_copies(warp.block->shared, warp.thread_index(lane), issued, ~u64(0));
      warp.block->shared.mbarrier(address).arrive(1);
    };
    warp.grid->transfers.push_back({warp.block, warp.current, false, land});
  });
}

constexpr u32 kPieceBytes = 16;

struct Piece {
  u32 shared;
  u32 valid_bytes;  // The rest lie outside the tensor.
  u8* global;
};

struct BulkCopy {
  std::vector<Piece> pieces;
  Type element;
  bool fills_with_nan = false;
};

// The side of a bulk copy that is in global memory.
struct GlobalSide {
  Address at;  // of the bytes, or of the tensor map
  Reg bytes = kZero;
  std::vector<Reg> coordinates = {};
};

TensorMap read_map(Warp& warp, int lane, const GlobalSide& side) {
  const u64 address = warp[side.at.base][lane] + side.at.offset;
  if (address - kSharedWindow < kParameterWindow - kSharedWindow)
    fail("a tensor map is in local or shared memory: is the parameter __grid_constant__?");
  warp.locate(lane, Space::generic, address + 64, 64, false);
  TensorMap map;
  std::memcpy(&map, warp.locate(lane, Space::generic, address, 64, false), sizeof map);
  if (map.signature != TensorMap::kSignature) fail("no tensor map is at 0x%lx", address);
  if (map.rank != side.coordinates.size()) fail("the tensor map has rank %d", map.rank);
  return map;
}

BulkCopy plan_box(Warp& warp, int lane, const GlobalSide& side, u32 tile, bool stores) {
  const TensorMap map = read_map(warp, lane, side);
  BulkCopy copy{{}, *type_named(map.element), map.fills_with_nan};
  const s64 size = copy.element.bytes();
  s64 corner[TensorMap::kMostDimensions];
  u32 counts[TensorMap::kMostDimensions], rows = 1;
  for (int dim = 0; dim < map.rank; ++dim) {
    corner[dim] = s32(warp[side.coordinates[dim]][lane]);
    if (stores && corner[dim] < 0) fail("out of range: a store at coordinate %ld", corner[dim]);
    counts[dim] = (map.box[dim] + map.step[dim] - 1) / map.step[dim];
    if (dim) rows *= counts[dim];
  }
  if (tile % 128) fail("misaligned: a box at shared address 0x%x, not a multiple of 128", tile);
  if (corner[0] * size % 16)
    fail("misaligned: a box starts %ld bytes into a row", corner[0] * size);

  // The hardware stores whole pieces, even where a row ends inside one.
  const s64 row_bytes = s64(round_up(map.extent[0] * size, stores ? kPieceBytes : 1));
  const u32 width = u32(map.box[0] * size), pitch = std::max<u32>(width, map.swizzle_bytes);
  for (u32 row = 0; row < rows; ++row) {
    u64 start = map.base;
    bool inside = true;
    for (u32 dim = 1, rest = row; dim < map.rank; rest /= counts[dim++]) {
      const s64 index = corner[dim] + rest % counts[dim] * map.step[dim];
      inside &= u64(index) < map.extent[dim];
      start += index * map.stride_bytes[dim];
    }
    for (u32 byte = 0; byte < width; byte += kPieceBytes) {
      const s64 column = corner[0] * size + byte;
      const u32 valid = inside && column >= 0 ? u32(std::clamp<s64>(row_bytes - column, 0, 16)) : 0;
      copy.pieces.push_back({swizzle(tile + row * pitch + byte, map.swizzle_bytes), valid,
                             valid ? warp.grid->memory.locate(start + column, valid) : nullptr});
    }
  }
  return copy;
}

BulkCopy plan(Warp& warp, int lane, const GlobalSide& side, u32 shared, bool stores) {
  if (!side.coordinates.empty()) return plan_box(warp, lane, side, shared, stores);
  const u32 bytes = u32(warp[side.bytes][lane]);
  if (shared % kPieceBytes || bytes % kPieceBytes)
    fail("misaligned: a bulk copy of %u bytes at shared address 0x%x", bytes, shared);
  u8* const global = warp.locate_global(lane, side.at, bytes, kPieceBytes);
  BulkCopy copy;
  for (u32 done = 0; done < bytes; done += kPieceBytes)
    copy.pieces.push_back({shared + done, kPieceBytes, global + done});
  return copy;
}

void land(const BulkCopy& copy, SharedMemory& shared, u32 barrier) {
  const Type& element = copy.element;
  for (const Piece& piece : copy.pieces) {
    u8* const to = shared.end_write(piece.shared, kPieceBytes);
    std::fill(std::copy_n(piece.global, piece.valid_bytes, to), to + kPieceBytes,
              copy.fills_with_nan ? 0xFF : 0);
    if (element.format != &kTF32) continue;
    for (u32 at = 0; at < piece.valid_bytes; at += 4)
      write_bytes(to + at, 4, element.code(as_f32(read_bytes(to + at, 4))));
  }
  shared.mbarrier(barrier).expect(-s32(copy.pieces.size() * kPieceBytes));
}

void start_load(Warp& warp, int lane, const BulkCopy& copy, Block& into, u32 barrier) {
  const u32 fence = &into == warp.block ? into.shared.last_fence(warp.thread_index(lane)) : 0;
  for (const Piece& piece : copy.pieces) {
    into.shared.begin_write(piece.shared, kPieceBytes, *warp.current);
    into.shared.require_fenced_writes(piece.shared, kPieceBytes, fence);
    into.shared.require_fenced_reads(piece.shared, kPieceBytes, fence);
  }
  into.shared.mbarrier(barrier);
  warp.grid->transfers.push_back(
      {&into, warp.current, true, [=, &into] { land(copy, into.shared, barrier); }});
}

GlobalSide global_side(Decoder& d, size_t position, int rank) {
  const Operand& operand = d.operand(position);
  if (!rank) return {d.address(operand, Space::global), d.source(2)};
  if (operand.parts.size() != 2) fail("expected a tensor map and coordinates");
  const GlobalSide side{d.address(operand, Space::generic), kZero, d.sources(operand.parts[1])};
  if (int(side.coordinates.size()) != rank) fail("expected %d coordinates", rank);
  return side;
}

void decode_bulk_load(Decoder& d, int rank) {
  const size_t next = rank ? 2 : 3;
  const bool multicasts = d.take("multicast::cluster");
  const Reg targets = multicasts ? d.source(next + 1) : Reg(kZero);
  const Address to = d.address(d.operand(0), Space::shared);
  const Address barrier_at = d.address(d.operand(next), Space::shared);
  for_each_thread(d, [=, from = global_side(d, 1, rank)](Warp& warp, int lane) {
    const u32 tile = warp.shared_address(lane, to), barrier = warp.shared_address(lane, barrier_at);
    const BulkCopy copy = plan(warp, lane, from, tile, false);
    if ((tile ^ barrier) >> kRankShift) fail("a copy and its mbarrier are in different blocks");
    if (!multicasts) return start_load(warp, lane, copy, warp.block->owner_of(tile), barrier);
    for (const int target : Lanes{u16(warp[targets][lane])})
      start_load(warp, lane, copy, warp.block->owner_of(target << kRankShift), barrier);
  });
}

void write_out(const BulkCopy& copy, const u8* from, Reduction reduction) {
  for (const Piece& piece : copy.pieces) {
    if (reduction == Reduction::exchange) std::copy_n(from, piece.valid_bytes, piece.global);
    else
      for (u32 at = 0, size = copy.element.bytes(); at < piece.valid_bytes; at += size) {
        const u64 old = read_bytes(piece.global + at, size), given = read_bytes(from + at, size);
        write_bytes(piece.global + at, size, reduce(reduction, copy.element, old, given));
      }
    from += kPieceBytes;
  }
}

void decode_bulk_store(Decoder& d, int rank) {
  const bool reduces = d.take("reduce");
  const Reduction reduction = reduces ? take_reduction(d) : Reduction::exchange;
  const Type element = reduces && !rank ? d.take_type() : Type{};
  const Address from = d.address(d.operand(1), Space::shared);
  d.take("noftz");
  for_each_thread(d, [=, to = global_side(d, 0, rank)](Warp& warp, int lane) {
    const auto copy =
        std::make_shared<BulkCopy>(plan(warp, lane, to, warp.shared_address(lane, from), true));
    if (!rank) copy->element = element;
    // Nothing may change the source until it is released, so its bytes can be taken now.
    std::vector<u8> taken;
    SharedMemory& shared = warp.block->shared;
    for (const Piece& piece : copy->pieces) {
      const u8* const bytes = shared.begin_read(piece.shared, kPieceBytes, *warp.current);
      shared.require_fenced_writes(piece.shared, kPieceBytes,
                                   shared.last_fence(warp.thread_index(lane)));
      taken.insert(taken.end(), bytes, bytes + kPieceBytes);
    }
    const auto release = [=, &shared] {
      for (const Piece& piece : copy->pieces) shared.end_read(piece.shared, kPieceBytes);
    };
    Thread& thread = warp.threads[lane];
    thread.stores.push_back({thread.store_groups, warp.current, release,
                             [=] { write_out(*copy, taken.data(), reduction); }});
  });
}

bool decode_bulk(Decoder& d) {
  if (d.take("commit_group")) {
    for_each_thread(d, [](Warp& warp, int lane) { ++warp.threads[lane].store_groups; });
    return true;
  }
  if (d.take("wait_group")) {
    d.instruction.reschedules = true;
    for_each_thread(d, [only_reads = d.take("read"), left = d.literal(0)](Warp& warp, int lane) {
      Thread& thread = warp.threads[lane];
      if (thread.stores.empty()) return;
      warp.sleep_until(bit(lane), [=, &thread] {
        thread.finish_stores(all_but_the_last(thread.store_groups, left), only_reads);
      });
    });
    return true;
  }
  const std::string_view rank_word = d.take_one_of({"1d", "2d", "3d", "4d", "5d"});
  const int rank = d.take("tensor") && !rank_word.empty() ? rank_word[0] - '0' : 0;
  if (!d.take("global")) return false;
  d.take_space();
  d.ignore({"tile", "L2::cache_hint"});
  if (d.take("prefetch") && d.take("L2")) d.run([](Warp&, Mask) {});
  else if (d.take("mbarrier::complete_tx::bytes")) decode_bulk_load(d, rank);
  else if (d.take("bulk_group")) decode_bulk_store(d, rank);
  else return false;
  return true;
}

}  // namespace

bool decode_copy(Decoder& d) {
  if (d.name != "cp" || !d.take("async")) return false;
  if (d.take("bulk")) return decode_bulk(d);
  if (d.take("commit_group"))
    for_each_thread(d, [](Warp& warp, int lane) { ++warp.threads[lane].copy_groups; });
  else if (d.take("wait_group")) decode_small_wait(d, false);
  else if (d.take("wait_all")) decode_small_wait(d, true);
  else if (d.take("mbarrier")) decode_arrival_after_copies(d);
  else decode_small_copy(d);
  return true;
}

}  // namespace oracle
