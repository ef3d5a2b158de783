// PTX's types, and the float formats behind them.
#pragma once

#include <optional>

#include "base.h"

namespace oracle {

enum class Rounding { nearest_even, toward_zero, down, up, nearest_away };

struct Format {
  int exponent_bits, fraction_bits;
  u32 largest;  // The code of the largest finite value. The next is infinity, but in e4m3.

  u32 sign_bit() const { return u32(1) << (exponent_bits + fraction_bits); }
  u32 encode(double value, Rounding rounding = Rounding::nearest_even, bool finite = false) const;
  // The value of each code, for formats of up to 16 bits.
  const float* values() const;

  mutable const float* table = nullptr;
};

extern const Format kF16, kBF16, kTF32, kF32, kE4M3, kE5M2;

inline float as_f32(u64 bits) { return bit_cast<float>(u32(bits)); }
inline double as_f64(u64 bits) { return bit_cast<double>(bits); }
inline u64 bits_of(float value) { return value != value ? 0x7FFFFFFF : bit_cast<u32>(value); }
inline u64 bits_of(double value) { return bit_cast<u64>(value); }

struct Type {
  enum Kind { untyped, unsigned_integer, signed_integer, real, predicate };

  Kind kind = untyped;
  int bits = 0;                    // of one element
  int count = 1;                   // 2 for f16x2 and its like
  const Format* format = nullptr;  // of any float but f64
  u64 mask = low_bits(bits);
  u64 sign = kind == signed_integer ? u64(1) << (bits - 1) : 0;

  int bytes() const { return bits * count / 8; }
  bool is_real() const { return kind == real; }
  bool is_signed() const { return kind == signed_integer; }

  // A register may hold anything above the bits of its type, so whoever reads it extends it.
  u64 extend(u64 value) const { return ((value & mask) ^ sign) - sign; }
  bool less(u64 a, u64 b) const { return ((a & mask) ^ sign) < ((b & mask) ^ sign); }

  // A subnormal becomes a zero.
  u64 flushed(u64 code) const {
    const u64 top = u64(1) << (bits - 1), smallest_normal = u64(1) << fraction_bits();
    return (code & (top - 1)) < smallest_normal ? code & top : code;
  }
  int fraction_bits() const { return format ? format->fraction_bits : 52; }

  // Of the lowest element. A tf32 is cut short, as the tensor cores do it.
  double value(u64 code) const {
    if (!is_real()) return is_signed() ? double(s64(extend(code))) : double(code & mask);
    if (bits <= 16) return format->values()[code & mask];
    if (bits == 64) return as_f64(code);
    return as_f32(format == &kTF32 ? code & ~u64(0x1FFF) : code);
  }
  u64 code(double real_value, Rounding rounding = Rounding::nearest_even,
           bool finite = false) const {
    if (bits == 64) return bits_of(real_value);
    return u64(format->encode(real_value, rounding, finite)) << (format == &kTF32 ? 13 : 0);
  }
};

// While it lives, the processor rounds as asked.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) : changes_(rounding != Rounding::nearest_even) {
    if (changes_) set(rounding);
  }
  ~RoundingScope() {
    if (changes_) set(Rounding::nearest_even);
  }

 private:
  static void set(Rounding rounding);
  const bool changes_;
};

std::optional<Type> type_named(std::string_view name);

}  // namespace oracle
