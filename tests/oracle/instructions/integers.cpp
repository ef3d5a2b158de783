// Integer arithmetic, logic, and operations on bits.
#include "ptx/decoder.h"

namespace oracle {
namespace {

using s128 = __int128;
using u128 = unsigned __int128;

s128 exact(const Type& type, u64 bits) {
  return type.is_signed() ? s128(s64(type.extend(bits))) : s128(type.extend(bits));
}

u64 high_half(const Type& type, u64 a, u64 b) {
  return u64(u128(exact(type, a)) * u128(exact(type, b)) >> type.bits);
}

u64 saturated(s64 value) { return u64(std::clamp<s64>(value, INT32_MIN, INT32_MAX)); }

// add, sub and mad that read or write the carry.
void decode_carrying(Decoder& d, const Type& type, bool carries_out) {
  const bool carries_in = d.name.back() == 'c', subtracts = d.name[0] == 's';
  const bool multiplies = d.name[0] == 'm', high = d.take_one_of({"lo", "hi"}) == "hi";
  const Decoder::Sources from = d.arithmetic_sources(2 + multiplies);
  d.run([=, to = d.destination(0)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) {
      u64 a = warp[from.a][lane], b = warp[from.b][lane];
      if (multiplies) {
        a = high ? high_half(type, a, b) : a * b;
        b = warp[from.c][lane];
      }
      const u128 addend = u128(b & type.mask) + (carries_in & warp[kCarry][lane]);
      const u128 sum = (a & type.mask) + (subtracts ? -addend : addend);
      warp[to][lane] = u64(sum);
      if (carries_out) warp[kCarry][lane] = u64(sum >> type.bits) & 1;
    }
  });
}

void decode_product(Decoder& d, const Type& type) {
  const std::string_view part = d.take_one_of({"lo", "hi", "wide"});
  if (d.name == "mul24" || d.name == "mad24") {
    const Type narrow{type.kind, 24};
    const auto product = [=, shift = part == "hi" ? 16 : 0](u64 a, u64 b) {
      return narrow.extend(a) * narrow.extend(b) >> shift;
    };
    if (d.name == "mul24") d.compute(product);
    else d.compute([=](u64 a, u64 b, u64 c) { return product(a, b) + c; });
  } else if (part == "hi") {
    if (d.name == "mul") d.compute([=](u64 a, u64 b) { return high_half(type, a, b); });
    else d.compute([=](u64 a, u64 b, u64 c) { return high_half(type, a, b) + c; });
  } else {
    if (d.name == "mul") d.compute([=](u64 a, u64 b) { return type.extend(a) * type.extend(b); });
    else d.compute([=](u64 a, u64 b, u64 c) { return type.extend(a) * type.extend(b) + c; });
  }
}

// Division by zero gives some value, and does not trap.
void decode_division(Decoder& d, const Type& type) {
  d.compute([=, remainder = d.name == "rem"](u64 dividend, u64 divisor) {
    const u64 a = type.extend(dividend), b = type.extend(divisor);
    if (b == 0) return ~u64(0);
    if (!type.is_signed()) return remainder ? a % b : a / b;
    if (s64(b) == -1) return remainder ? 0 : -a;
    return u64(remainder ? s64(a) % s64(b) : s64(a) / s64(b));
  });
}

void decode_dot_product(Decoder& d, const Type& first) {
  const int count = d.name == "dp4a" ? 4 : 2, skipped = d.take_one_of({"lo", "hi"}) == "hi" ? 2 : 0;
  const Type left{first.kind, 32 / count}, right{d.take_type().kind, 8};
  d.compute([=](u64 a, u64 b, u64 sum) {
    for (int i = 0; i < count; ++i)
      sum += left.extend(a >> left.bits * i) * right.extend(b >> 8 * (skipped + i));
    return sum;
  });
}

bool decode_arithmetic(Decoder& d, const Type& type) {
  const std::string_view name = d.name;
  if (const bool out = d.take("cc"); out || name == "addc" || name == "subc" || name == "madc") {
    decode_carrying(d, type, out);
  } else if (name == "add" && d.take("sat")) {
    d.compute([](u64 a, u64 b) { return saturated(s64(s32(a)) + s32(b)); });
  } else if (name == "sub" && d.take("sat")) {
    d.compute([](u64 a, u64 b) { return saturated(s64(s32(a)) - s32(b)); });
  } else if (name == "add") {
    d.compute([](u64 a, u64 b) { return a + b; });
  } else if (name == "sub") {
    d.compute([](u64 a, u64 b) { return a - b; });
  } else if (name == "mul" || name == "mad" || name == "mul24" || name == "mad24") {
    decode_product(d, type);
  } else if (name == "div" || name == "rem") {
    decode_division(d, type);
  } else if (name == "neg") {
    d.compute([](u64 a) { return -a; });
  } else if (name == "abs") {
    d.compute([=](u64 a) { return a & type.sign ? -a : a; });
  } else if (name == "min" || name == "max") {
    d.compute([=, least = name == "min", relu = d.take("relu")](u64 a, u64 b) {
      const u64 chosen = type.less(a, b) == least ? a : b;
      return relu && chosen & type.sign ? 0 : chosen;
    });
  } else if (name == "sad") {
    d.compute([=](u64 a, u64 b, u64 c) { return c + (type.less(a, b) ? b - a : a - b); });
  } else if (name == "dp4a" || name == "dp2a") {
    decode_dot_product(d, type);
  } else {
    return false;
  }
  return true;
}

u64 truth_table(u64 a, u64 b, u64 c, u64 table) {
  u64 result = 0;
  for (int row = 0; row < 8; ++row)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

u64 joined(u64 low, u64 high) { return u32(low) | high << 32; }

bool decode_logic(Decoder& d, const Type& type) {
  const std::string_view name = d.name;
  if (name == "and") {
    d.compute([](u64 a, u64 b) { return a & b; });
  } else if (name == "or") {
    d.compute([](u64 a, u64 b) { return a | b; });
  } else if (name == "xor") {
    d.compute([](u64 a, u64 b) { return a ^ b; });
  } else if (name == "not") {
    d.compute([](u64 a) { return ~a; });
  } else if (name == "cnot") {
    d.compute([=](u64 a) { return !type.extend(a); });
  } else if (name == "lop3") {
    d.compute(truth_table);
  } else if (name == "shl") {
    d.compute([](u64 a, u64 count) { return u32(count) < 64 ? a << u32(count) : 0; });
  } else if (name == "shr") {
    d.compute([=](u64 a, u64 count) { return u64(exact(type, a) >> std::min(u32(count), 64u)); });
  } else if (name == "shf") {
    const bool left = d.take_one_of({"l", "r"}) == "l";
    d.compute([=, clamps = d.take_one_of({"wrap", "clamp"}) == "clamp"](u64 a, u64 b, u64 c) {
      const u32 count = clamps ? std::min(u32(c), 32u) : c % 32;
      return left ? joined(a, b) << count >> 32 : joined(a, b) >> count;
    });
  } else {
    return false;
  }
  return true;
}

u64 permute_bytes(u64 a, u64 b, u64 selectors) {
  u64 result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const u8 byte = u8(joined(a, b) >> 8 * (selectors & 7));
    result |= u64(selectors & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

int length_in_bits(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }

bool decode_bits(Decoder& d, const Type& type) {
  const std::string_view name = d.name;
  if (name == "popc") {
    d.compute([=](u64 a) { return __builtin_popcountll(a & type.mask); });
  } else if (name == "clz") {
    d.compute([=](u64 a) { return type.bits - length_in_bits(a & type.mask); });
  } else if (name == "bfind") {
    d.compute([=, from_top = d.take("shiftamt")](u64 a) {
      const int length = length_in_bits((a & type.sign ? ~a : a) & type.mask);
      return length && from_top ? type.bits - length : length - 1;
    });
  } else if (name == "brev") {
    d.compute([=](u64 a) {
      u64 result = 0;
      for (int i = 0; i < type.bits; ++i) result = result << 1 | (a >> i & 1);
      return result;
    });
  } else if (name == "bfe") {
    d.compute([=](u64 a, u64 start, u64 length) -> u64 {
      if (!u8(length)) return 0;
      const Type field{type.kind, std::min<int>(u8(length), 64)};
      return field.extend(u64(exact(type, a) >> std::min<int>(u8(start), 64)));
    });
  } else if (name == "bfi") {
    d.compute([](u64 field, u64 whole, u64 start, u64 length) {
      if (u8(start) >= 64) return whole;
      const u64 mask = low_bits(u8(length)) << u8(start);
      return (whole & ~mask) | (field << u8(start) & mask);
    });
  } else if (name == "prmt") {
    d.compute(permute_bytes);
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool decode_integer(Decoder& d) {
  const std::vector<std::string_view>& modifiers = d.modifiers();
  if (std::none_of(modifiers.begin(), modifiers.end(), type_named)) return false;
  const Type type = d.take_type();
  return decode_arithmetic(d, type) || decode_logic(d, type) || decode_bits(d, type);
}

}  // namespace oracle
