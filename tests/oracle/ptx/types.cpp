#include "ptx/types.h"

#include <cfenv>
#include <cmath>

namespace oracle {

const Format kF16{5, 10, 0x7BFF}, kBF16{8, 7, 0x7F7F}, kTF32{8, 10, 0x3FBFF},
    kF32{8, 23, 0x7F7FFFFF}, kE4M3{4, 3, 0x7E}, kE5M2{5, 2, 0x7B};

u32 Format::encode(double value, Rounding rounding, bool finite) const {
  if (std::isnan(value)) return sign_bit() - 1;
  const bool negative = std::signbit(value);
  const u32 sign = negative ? sign_bit() : 0;
  if (std::isinf(value)) return sign | (finite ? largest : largest + 1);

  const u64 bits = bits_of(value), field = bits >> 52 & 0x7FF;
  const u64 digits = (bits & low_bits(52)) | u64(field != 0) << 52;
  const int above_subnormal = int(field) - 1023 - (2 - (1 << (exponent_bits - 1)));
  const int dropped = std::min(52 - fraction_bits + std::max(-above_subnormal, 0), 63);
  const u64 kept = digits >> dropped, rest = digits & low_bits(dropped);
  const u64 half = u64(1) << (dropped - 1);

  const bool outward = rounding == (negative ? Rounding::down : Rounding::up);
  const bool nearest = rounding == Rounding::nearest_even || rounding == Rounding::nearest_away;
  const bool tie_grows = rounding == Rounding::nearest_away || kept % 2;
  const bool grows = nearest ? rest > half || (rest == half && tie_grows) : outward && rest;
  const u64 code = (u64(std::max(above_subnormal, 0)) << fraction_bits) + kept + grows;
  const u64 limit = finite || !(nearest || outward) ? largest : largest + 1;
  return sign | u32(std::min(code, limit));
}

const float* Format::values() const {
  if (table) return table;
  float* const made = new float[2 * sign_bit()];
  const int bias = (1 << (exponent_bits - 1)) - 1;
  for (u32 code = 0; code < sign_bit(); ++code) {
    const int field = code >> fraction_bits;
    const u32 digits = (code & low_bits(fraction_bits)) | u32(field != 0) << fraction_bits;
    float value = std::ldexp(float(digits), std::max(field, 1) - bias - fraction_bits);
    if (code > largest) value = code == largest + 1 && this != &kE4M3 ? INFINITY : NAN;
    made[code] = value;
    made[code | sign_bit()] = -value;
  }
  return table = made;
}

void RoundingScope::set(Rounding rounding) {
  std::fesetround(rounding == Rounding::toward_zero ? FE_TOWARDZERO
                  : rounding == Rounding::down      ? FE_DOWNWARD
                  : rounding == Rounding::up        ? FE_UPWARD
                                                    : FE_TONEAREST);
}

std::optional<Type> type_named(std::string_view name) {
  static const struct {
    std::string_view name;
    Type type;
  } known[] = {
      {"pred", {Type::predicate, 1}},
      {"b8", {Type::untyped, 8}},
      {"b16", {Type::untyped, 16}},
      {"b32", {Type::untyped, 32}},
      {"b64", {Type::untyped, 64}},
      {"u8", {Type::unsigned_integer, 8}},
      {"u16", {Type::unsigned_integer, 16}},
      {"u32", {Type::unsigned_integer, 32}},
      {"u64", {Type::unsigned_integer, 64}},
      {"s8", {Type::signed_integer, 8}},
      {"s16", {Type::signed_integer, 16}},
      {"s32", {Type::signed_integer, 32}},
      {"s64", {Type::signed_integer, 64}},
      {"f16", {Type::real, 16, 1, &kF16}},
      {"f16x2", {Type::real, 16, 2, &kF16}},
      {"bf16", {Type::real, 16, 1, &kBF16}},
      {"bf16x2", {Type::real, 16, 2, &kBF16}},
      {"tf32", {Type::real, 32, 1, &kTF32}},
      {"f32", {Type::real, 32, 1, &kF32}},
      {"f64", {Type::real, 64}},
      {"e4m3", {Type::real, 8, 1, &kE4M3}},
      {"e4m3x2", {Type::real, 8, 2, &kE4M3}},
      {"e5m2", {Type::real, 8, 1, &kE5M2}},
      {"e5m2x2", {Type::real, 8, 2, &kE5M2}},
  };
  for (const auto& entry : known)
    if (entry.name == name) return entry.type;
  return std::nullopt;
}

}  // namespace oracle
