// cvt, between any two integer or float types.
#include <cmath>

#include "ptx/decoder.h"

namespace oracle {
namespace {

struct Conversion {
  Type to, from;
  Rounding rounding;
  double (*to_integer)(double);  // null unless it rounds to a whole number
  bool flushes, saturates, finite, rectifies;

  u64 largest() const { return to.mask >> to.is_signed(); }
  u64 smallest() const { return to.extend(to.sign); }

  u64 between_integers(u64 code) const {
    const u64 value = from.extend(code);
    if (!saturates) return to.extend(value);
    if (code & from.sign) return u64(std::max(s64(value), s64(smallest())));
    return std::min(value, largest());
  }

  // Under a RoundingScope. Going through a double would round a 64-bit integer twice.
  double integer_as_real(u64 code) const {
    const u64 value = from.extend(code);
    if (to.bits == 32) return from.is_signed() ? float(s64(value)) : float(value);
    return from.value(code);
  }

  u64 real_as_integer(double value) const {
    if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? u64(1) << (to.bits - 1) : 0;
    if (value >= std::ldexp(1.0, to.bits - to.is_signed())) return largest();
    if (value <= double(s64(smallest()))) return smallest();
    return value < 0 ? u64(s64(value)) : u64(value);
  }

  u64 of_element(u64 code) const {
    if (flushes && from.format == &kF32) code = from.flushed(code);
    double value = from.is_real() ? from.value(code) : integer_as_real(code);
    if (to_integer) value = to_integer(value);
    if (!to.is_real()) return real_as_integer(value);
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (rectifies && value <= 0) value = 0;
    const u64 result = to.code(value, rounding, finite);
    return flushes && to.format == &kF32 ? to.flushed(result) : result;
  }
};

double (*take_integer_rounding(Decoder& d))(double) {
  if (d.take("rni")) return std::nearbyint;
  if (d.take("rzi")) return std::trunc;
  if (d.take("rmi")) return std::floor;
  if (d.take("rpi")) return std::ceil;
  return nullptr;
}

}  // namespace

bool decode_conversion(Decoder& d) {
  if (d.name != "cvt") return false;
  const Conversion how{d.take_type(), d.take_type(), d.take_rounding(),   take_integer_rounding(d),
                       d.take("ftz"), d.take("sat"), d.take("satfinite"), d.take("relu")};
  if (!how.to.is_real() && !how.from.is_real()) {
    d.compute([=](u64 a) { return how.between_integers(a); });
  } else if (how.from.count == 2) {
    d.compute([=](u64 a) {
      return how.of_element(a) | how.of_element(a >> how.from.bits) << how.to.bits;
    });
  } else if (how.to.count == 2) {
    d.compute([=](u64 high, u64 low) {
      return how.of_element(low) | how.of_element(high) << how.to.bits;
    });
  } else {
    d.run([=, from = d.arithmetic_sources(1), to = d.destination(0)](Warp& warp, Mask lanes) {
      const RoundingScope scope(how.from.is_real() ? Rounding::nearest_even : how.rounding);
      Decoder::apply([&](u64 a) { return how.of_element(a); }, warp, lanes, to, from);
    });
  }
  return true;
}

}  // namespace oracle
