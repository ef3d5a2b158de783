// Arithmetic on floats of 16, 32 and 64 bits. The `.approx` forms get the C library's results.
#include <cmath>

#include "ptx/decoder.h"

namespace oracle {
namespace {

struct Mode {
  Type type;
  Rounding rounding;
  bool flushes, saturates, rectifies;

  double read(u64 code) const { return type.value(flushes ? type.flushed(code) : code); }
  u64 write(double value) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (rectifies && value <= 0) value = 0;
    const u64 code = type.code(value);
    return flushes ? type.flushed(code) : code;
  }
};

// `formula` takes three floats or three doubles, and uses the first `count`.
template <class Formula>
void arithmetic(Decoder& d, const Mode& mode, size_t count, Formula formula) {
  const auto in_f32 = [=](u64 a, u64 b, u64 c) {
    return bits_of(float(formula(as_f32(a), as_f32(b), as_f32(c))));
  };
  // A double holds enough digits for a 16-bit result to be rounded only once.
  const auto in_general = [=](u64 a, u64 b, u64 c) {
    u64 result = 0;
    for (int shift = 0; shift < 16 * mode.type.count; shift += 16) {
      const double x = mode.read(a >> shift), y = mode.read(b >> shift), z = mode.read(c >> shift);
      result |= mode.write(mode.type.bits == 32 ? formula(float(x), float(y), float(z))
                                                : formula(x, y, z))
                << shift;
    }
    return result;
  };
  const bool plain = mode.type.format == &kF32 && !mode.flushes && !mode.saturates;
  d.run([=, from = d.arithmetic_sources(count), to = d.destination(0)](Warp& warp, Mask lanes) {
    const RoundingScope scope(mode.rounding);
    if (plain) Decoder::apply(in_f32, warp, lanes, to, from);
    else Decoder::apply(in_general, warp, lanes, to, from);
  });
}

using Function1 = double (*)(double);

Function1 function_named(std::string_view name) {
  if (name == "rsqrt") return [](double x) { return 1 / std::sqrt(x); };
  if (name == "ex2") return std::exp2;
  if (name == "lg2") return std::log2;
  if (name == "sin") return std::sin;
  if (name == "cos") return std::cos;
  if (name == "tanh") return std::tanh;
  return nullptr;
}

void decode_extreme(Decoder& d, const Mode& mode) {
  const bool least = d.name == "min", keeps_nan = d.take("NaN");
  arithmetic(d, mode, 2, [=](auto a, auto b, auto) {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == keeps_nan ? a : b;
    const bool less = a == b ? std::signbit(a) : a < b;
    return less == least ? a : b;
  });
}

void decode_sign(Decoder& d, const Mode& mode) {
  const Type type = mode.type;
  const u64 signs = type.count == 2 ? 0x80008000 : u64(1) << (type.bits - 1);
  if (d.name == "copysign")
    return d.compute([=](u64 a, u64 b) { return (a & signs) | (b & ~signs); });
  d.compute([=, negates = d.name == "neg"](u64 a) {
    if (mode.flushes && type.count == 2) a = u16(type.flushed(a)) | type.flushed(a >> 16) << 16;
    else if (mode.flushes) a = type.flushed(a);
    return negates ? a ^ signs : a & ~signs;
  });
}

void decode_testp(Decoder& d, const Type& type) {
  const std::string_view property =
      d.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  d.compute([=](u64 a) {
    const double value = type.value(a);
    const bool subnormal = value != 0 && type.value(type.flushed(a)) == 0;
    if (property == "finite") return std::isfinite(value);
    if (property == "infinite") return std::isinf(value);
    if (property == "normal") return std::isfinite(value) && !subnormal;
    if (property == "subnormal") return subnormal;
    return std::isnan(value) == (property == "notanumber");
  });
}

}  // namespace

bool decode_float(Decoder& d) {
  const Mode mode{d.take_type(), d.take_rounding(), d.take("ftz"), d.take("sat"), d.take("relu")};
  const std::string_view name = d.name;
  d.ignore({"approx", "full"});
  if (name == "add") {
    arithmetic(d, mode, 2, [](auto a, auto b, auto) { return a + b; });
  } else if (name == "sub") {
    arithmetic(d, mode, 2, [](auto a, auto b, auto) { return a - b; });
  } else if (name == "mul") {
    arithmetic(d, mode, 2, [](auto a, auto b, auto) { return a * b; });
  } else if (name == "fma" || name == "mad") {
    arithmetic(d, mode, 3, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  } else if (name == "div") {
    arithmetic(d, mode, 2, [](auto a, auto b, auto) { return a / b; });
  } else if (name == "rcp") {
    arithmetic(d, mode, 1, [](auto a, auto, auto) { return 1 / a; });
  } else if (name == "sqrt") {
    arithmetic(d, mode, 1, [](auto a, auto, auto) { return std::sqrt(a); });
  } else if (const Function1 function = function_named(name)) {
    arithmetic(d, mode, 1, [=](auto a, auto, auto) { return function(a); });
  } else if (name == "min" || name == "max") {
    decode_extreme(d, mode);
  } else if (name == "neg" || name == "abs" || name == "copysign") {
    decode_sign(d, mode);
  } else if (name == "testp") {
    decode_testp(d, mode.type);
  } else {
    return false;
  }
  return true;
}

}  // namespace oracle
