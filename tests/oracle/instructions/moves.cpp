// Instructions that only move values and addresses between registers, and comparisons.
#include "ptx/decoder.h"

namespace oracle {
namespace {

void decode_pack(Decoder& d, int bits) {
  const std::vector<Reg> parts = d.sources(d.operand(1));
  const int width = bits / int(parts.size());
  d.run([=, to = d.destination(0)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) {
      u64 whole = 0;
      for (size_t i = 0; i < parts.size(); ++i)
        whole |= (warp[parts[i]][lane] & low_bits(width)) << i * width;
      warp[to][lane] = whole;
    }
  });
}

void decode_unpack(Decoder& d, int bits) {
  const std::vector<Reg> parts = d.destinations(d.operand(0));
  const int width = bits / int(parts.size());
  d.run([=, from = d.source(1)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) {
      const u64 whole = warp[from][lane];
      for (size_t i = 0; i < parts.size(); ++i) warp[parts[i]][lane] = whole >> i * width;
    }
  });
}

// The first operand becomes (address & mask) + bias.
void move_address(Decoder& d, Address from, u64 mask, u64 bias) {
  d.run([=, to = d.destination(0)](Warp& warp, Mask lanes) {
    const auto formula = [=](u64 base) { return ((base + from.offset) & mask) + bias; };
    Decoder::apply(formula, warp, lanes, to, {from.base, kZero, kZero, kZero});
  });
}

void decode_mov(Decoder& d) {
  const Type type = d.take_type();
  const std::string_view word = d.operand(1).word;
  d.instruction.in_flight = Instruction::InFlight::rename;
  if (d.operand(1).kind == Operand::list) return decode_pack(d, type.bits);
  if (d.operand(0).kind == Operand::list) return decode_unpack(d, type.bits);
  if (word != "%clock" && word != "%clock64" && word != "%globaltimer")
    return move_address(d, d.address(d.operand(1), Space::generic), ~u64(0), 0);
  d.run([to = d.destination(0)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) warp[to][lane] = clock_ticks;
  });
}

void decode_cvta(Decoder& d) {
  const bool to_space = d.take("to");
  const Space space = d.take_space();
  d.take_type();
  const Address from = d.address(d.operand(1), space);
  const u64 window = window_of(space);
  if (to_space) move_address(d, from, ~u64(0), -window);
  else move_address(d, from, space == Space::shared ? low_bits(32) : ~u64(0), window);
}

void decode_isspacep(Decoder& d) {
  const u64 window = window_of(d.take_space());
  d.compute([=](u64 address) {
    if (window) return address - window < kWindowBytes;
    return address - kSharedWindow >= kWindowBytes && address - kLocalWindow >= kWindowBytes;
  });
}

void decode_mapa(Decoder& d) {
  d.take_space();
  d.take_type();
  const Address from = d.address(d.operand(1), Space::generic);
  d.run([=, to = d.destination(0), rank = d.source(2)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) {
      const u64 address = warp[from.base][lane] + from.offset;
      warp[to][lane] = (address & ~(u64(0xFF) << kRankShift)) | u32(warp[rank][lane]) << kRankShift;
    }
  });
}

// A comparison holds for a set of these outcomes.
enum Outcome : u32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

u32 take_outcomes(Decoder& d) {
  static const struct {
    std::string_view name;
    u32 outcomes;
  } known[] = {
      {"eq", kEqual},
      {"ne", kLess | kGreater},
      {"lt", kLess},
      {"le", kLess | kEqual},
      {"gt", kGreater},
      {"ge", kGreater | kEqual},
      {"lo", kLess},
      {"ls", kLess | kEqual},
      {"hi", kGreater},
      {"hs", kGreater | kEqual},
      {"num", kLess | kEqual | kGreater},
      {"nan", kUnordered},
  };
  for (const auto& [name, outcomes] : known) {
    if (d.take(name)) return outcomes;
    if (d.take(std::string(name) + "u")) return outcomes | kUnordered;
  }
  fail("unknown instruction: no known comparison");
}

Outcome compare(const Type& type, bool flushes, u64 a, u64 b) {
  if (!type.is_real()) return type.less(a, b) ? kLess : type.less(b, a) ? kGreater : kEqual;
  const double x = type.value(flushes ? type.flushed(a) : a);
  const double y = type.value(flushes ? type.flushed(b) : b);
  return x < y ? kLess : x > y ? kGreater : x == y ? kEqual : kUnordered;
}

// setp gives predicates. set gives, for each element, 1.0 or all ones.
void decode_set(Decoder& d) {
  const u32 outcomes = take_outcomes(d);
  const std::string_view logic = d.take_one_of({"and", "or", "xor"});
  const bool flushes = d.take("ftz"), gives_predicates = d.name == "setp";
  const Type result = gives_predicates ? Type{} : d.take_type(), type = d.take_type();
  const u64 truth = result.is_real() ? result.code(1) : low_bits(result.bytes() * 8 / type.count);
  const Condition also = logic.empty() ? Condition{} : d.condition(d.operand(3));
  const bool is_or = logic == "or", is_xor = logic == "xor";
  d.run([=, to = d.destination_pair(0), a = d.source(1), b = d.source(2)](Warp& warp, Mask lanes) {
    const Mask others = warp.lanes_where(also);
    for (const int lane : Lanes{lanes}) {
      const bool other = others & bit(lane);
      const auto combine = [&](bool value) {
        return is_or ? value || other : is_xor ? value != other : value && other;
      };
      const u64 x = warp[a][lane], y = warp[b][lane];
      const bool low = compare(type, flushes, x, y) & outcomes;
      const bool high =
          type.count == 2 ? compare(type, flushes, x >> 16, y >> 16) & outcomes : !low;
      if (gives_predicates) {
        warp[to.first][lane] = combine(low);
        warp[to.second][lane] = combine(high);
      } else {
        warp[to.first][lane] = combine(low) * truth | (type.count == 2 && combine(high)) * truth
                                                          << 16;
      }
    }
  });
}

}  // namespace

bool decode_move(Decoder& d) {
  if (d.name == "mov") decode_mov(d);
  else if (d.name == "cvta") decode_cvta(d);
  else if (d.name == "isspacep") decode_isspacep(d);
  else if (d.name == "mapa") decode_mapa(d);
  else return false;
  return true;
}

bool decode_comparison(Decoder& d) {
  if (d.name == "setp" || d.name == "set") {
    decode_set(d);
  } else if (d.name == "selp") {
    d.take_type();
    d.compute([](u64 a, u64 b, u64 which) { return which & 1 ? a : b; });
  } else if (d.name == "slct") {
    d.take_type();
    d.compute([type = d.take_type()](u64 a, u64 b, u64 c) { return type.value(c) >= 0 ? a : b; });
  } else {
    return false;
  }
  return true;
}

}  // namespace oracle
