// Loads, stores, atomics and fences.
#include <cmath>

#include "instructions/reduction.h"

namespace oracle {
namespace {

void ignore_cache_hints(Decoder& d) {
  d.ignore({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "L1::evict_normal", "L1::evict_first",
            "L1::evict_last", "L1::evict_unchanged", "L1::no_allocate", "L2::cache_hint", "L2::64B",
            "L2::128B", "L2::256B"});
}

void require_length(const std::vector<Reg>& registers, int length) {
  if (int(registers.size()) != length) fail("expected %d registers", length);
}

void decode_load(Decoder& d) {
  const bool polls = !d.take_one_of({"volatile", "relaxed", "acquire"}).empty();
  d.ignore_ordering();
  ignore_cache_hints(d);
  const Address from = d.address(d.operand(1), d.take_space());
  const Type type = d.take_type();
  const std::vector<Reg> to = d.destinations(d.operand(0));
  require_length(to, d.take_vector_length());
  d.instruction.reschedules = polls;
  d.run([=, size = type.bytes(), count = int(to.size())](Warp& warp, Mask lanes) {
    const u64 address = warp[from.base][first_lane(lanes)] + from.offset;
    if (polls) warp.poll(lanes, address);
    else warp.trail = (warp.trail + address) * 0x9E3779B97F4A7C15;
    for (const int lane : Lanes{lanes}) {
      const u8* const bytes = warp.locate(lane, from, size * count, false);
      for (int i = 0; i < count; ++i)
        warp[to[i]][lane] = (read_bytes(bytes + i * size, size) ^ type.sign) - type.sign;
    }
  });
}

void decode_store(Decoder& d) {
  d.take("volatile");
  d.ignore_ordering();
  ignore_cache_hints(d);
  const Address to = d.address(d.operand(0), d.take_space());
  const int size = d.take_type().bytes();
  const std::vector<Reg> from = d.sources(d.operand(1));
  require_length(from, d.take_vector_length());
  d.run([=, count = int(from.size())](Warp& warp, Mask lanes) {
    bool changed = false;
    for (const int lane : Lanes{lanes}) {
      u8* bytes = warp.locate(lane, to, size * count, true);
      for (int i = 0; i < count; ++i, bytes += size) {
        const u64 value = warp[from[i]][lane] & low_bits(8 * size);
        changed |= read_bytes(bytes, size) != value;
        write_bytes(bytes, size, value);
      }
    }
    warp.grid->progressed |= changed && to.space != Space::local;
  });
}

void decode_atomic(Decoder& d) {
  const bool returns = d.name == "atom", compares = d.take("cas");
  const Reduction reduction = compares ? Reduction::exchange : take_reduction(d);
  d.ignore_ordering();
  d.ignore({"noftz", "L2::cache_hint"});
  const Address at = d.address(d.operand(returns), d.take_space());
  const Type type = d.take_type();
  const Reg wanted = compares ? d.source(2) : Reg(kZero);
  const std::vector<Reg> given = d.sources(d.operand(1 + returns + compares));
  const std::vector<Reg> to =
      returns ? d.destinations(d.operand(0)) : std::vector(given.size(), Reg(kSink));
  require_length(given, d.take_vector_length());
  require_length(to, int(given.size()));
  d.instruction.reschedules = true;
  d.run([=, size = type.bytes(), mask = low_bits(8 * type.bytes())](Warp& warp, Mask lanes) {
    const u64 address = warp[at.base][first_lane(lanes)] + at.offset;
    const u32 shuffle = random_below(kLanes);
    bool changed = false;
    for (int turn = 0; turn < kLanes; ++turn) {
      const int lane = turn ^ shuffle;
      if (!(lanes & bit(lane))) continue;
      u8* bytes = warp.locate(lane, at, size * u32(given.size()), true);
      for (size_t i = 0; i < given.size(); ++i, bytes += size) {
        const u64 old = read_bytes(bytes, size);
        if (!compares || old == (warp[wanted][lane] & mask))
          write_bytes(bytes, size, reduce(reduction, type, old, warp[given[i]][lane]));
        changed |= read_bytes(bytes, size) != old;
        warp[to[i]][lane] = old;
      }
    }
    if (changed) warp.grid->progressed = true;
    else warp.poll(lanes, address);
  });
}

void decode_fence(Decoder& d) {
  const bool is_proxy = d.take("proxy"), is_async = is_proxy && d.take("async");
  const bool covers_shared = d.take_space() != Space::global;
  d.ignore_ordering();
  d.ignore({"gl", "mbarrier_init", "alias", "tensormap::generic"});
  d.run([=](Warp& warp, Mask lanes) {
    if (!is_async || !covers_shared) return;
    for (const int lane : Lanes{lanes}) warp.block->shared.fence(warp.thread_index(lane));
  });
}

// A prefetch never faults, and caches are not modelled.
void decode_prefetch(Decoder& d) {
  d.take_space();
  d.ignore({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  d.run([](Warp&, Mask) {});
}

void decode_cache_policy(Decoder& d) {
  d.ignore({"fractional", "L2::evict_last", "L2::evict_first", "L2::evict_normal", "b64"});
  d.run([to = d.destination(0)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) warp[to][lane] = 0;
  });
}

u64 reduce_reals(Reduction reduction, const Type& type, u64 old, u64 given) {
  u64 result = 0;
  for (int shift = 0; shift < 16 * type.count; shift += 16) {
    const double a = type.value(old >> shift), b = type.value(given >> shift);
    const double value = reduction == Reduction::add   ? a + b
                         : reduction == Reduction::min ? std::fmin(a, b)
                                                       : std::fmax(a, b);
    result |= type.code(value) << shift;
  }
  return result;
}

}  // namespace

Reduction take_reduction(Decoder& d) {
  int number = 0;
  for (const char* name : {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch"}) {
    if (d.take(name)) return Reduction(number);
    ++number;
  }
  fail("unknown instruction: no known operation");
}

u64 reduce(Reduction reduction, const Type& type, u64 old, u64 given) {
  if (reduction == Reduction::exchange) return given;
  if (type.is_real()) return reduce_reals(reduction, type, old, given);
  switch (reduction) {
    case Reduction::add: return old + given;
    case Reduction::min: return type.less(old, given) ? old : given;
    case Reduction::max: return type.less(old, given) ? given : old;
    case Reduction::bit_and: return old & given;
    case Reduction::bit_or: return old | given;
    case Reduction::bit_xor: return old ^ given;
    case Reduction::increment: return type.less(old, given) ? old + 1 : 0;
    default: return old == 0 || type.less(given, old) ? given : old - 1;
  }
}

bool decode_access(Decoder& d) {
  if (d.name == "ld" || d.name == "ldu") decode_load(d);
  else if (d.name == "st") decode_store(d);
  else if (d.name == "atom" || d.name == "red") decode_atomic(d);
  else if (d.name == "fence" || d.name == "membar") decode_fence(d);
  else if (d.name == "prefetch") decode_prefetch(d);
  else if (d.name == "createpolicy") decode_cache_policy(d);
  else return false;
  return true;
}

}  // namespace oracle
