#include "instructions/product.h"

#include <cmath>
#include <cstdio>

namespace oracle {
namespace {

int per_register(const Type& type) { return std::max(32 / type.bits, 1); }

struct Place {
  int row, column;
};

// Of a lane's element number `index` in c or d.
Place accumulator_place(int lane, int index) {
  return {lane / 4 + index / 2 % 2 * 8, index / 4 * 8 + lane % 4 * 2 + index % 2};
}

}  // namespace

Product::Product(Decoder& d, bool sparse)
    : d_type(d.take_type()),
      a_type(d.take_type()),
      b_type(d.take_type()),
      c_type(d.name == "mma" ? d.take_type() : d_type),
      is_sparse(sparse),
      saturates(d.take("satfinite")) {
  for (const std::string_view modifier : d.modifiers())
    if (std::sscanf(std::string(modifier).c_str(), "m%dn%dk%d", &m, &n, &k) == 3) {
      d.take(modifier);
      break;
    }
  const int bytes = stored_depth() * a_type.bytes();
  const bool known = d.name == "wgmma"   ? m == 64 && bytes == 32
                     : a_type.bits == 64 ? m == 16 || k == 4
                     : m == 8            ? a_type.bits == 8 && k == 16
                                         : m == 16 && (bytes == 16 || bytes == 32);
  if (!known || n < 8 || n > kMostColumns || n % 8 || k > kMostDepth ||
      a_type.bits != b_type.bits || (sparse && (bytes != 32 || a_type.bits > 16)))
    fail("unknown instruction: a product of this shape and these types");
  m = std::min(m, kMostRows);
  d.ignore({"sync", "aligned"});
  d.instruction.gathers = Instruction::Gathers::whole_warp;
}

void Product::require_registers(const std::vector<Reg>& registers, int elements,
                                const Type& type) const {
  const size_t wanted = elements / kLanes / per_register(type);
  if (registers.size() != wanted) fail("expected %zu registers, not %zu", wanted, registers.size());
}

// Four neighbouring lanes hold a stretch of a row. Registers alternate between rows 0-7 and 8-15.
void Product::read_a(Warp& warp, const std::vector<Reg>& registers, Factors& into) const {
  const int count = per_register(a_type), bands = m / 8;
  for (int index = 0; index < int(registers.size()); ++index)
    for (int lane = 0; lane < kLanes; ++lane)
      for (int i = 0; i < count; ++i)
        into.a[index % bands * 8 + lane / 4][(index / bands * 4 + lane % 4) * count + i] =
            a_type.value(warp[registers[index]][lane] >> i * a_type.bits);
}

void Product::read_b(Warp& warp, const std::vector<Reg>& registers, Factors& into) const {
  const int count = per_register(b_type);
  for (int index = 0; index < int(registers.size()); ++index)
    for (int lane = 0; lane < kLanes; ++lane)
      for (int i = 0; i < count; ++i)
        into.b[(index * 4 + lane % 4) * count + i][lane / 4] =
            b_type.value(warp[registers[index]][lane] >> i * b_type.bits);
}

// Two bits of metadata give each stored element's place in its group of four columns.
void Product::spread_sparse_a(Warp& warp, Reg metadata, int selector, Factors& factors) const {
  for (int row = 0; row < m; ++row) {
    const u64* const words = warp[metadata] + row % 8 * 4;
    double spread[kMostDepth] = {};
    for (int stored = 0; stored < stored_depth(); ++stored) {
      const u64 place = a_type.bits == 16
                            ? words[2 * selector + stored / 8] >> (row / 8 * 16 + stored % 8 * 2)
                            : words[row / 8 + stored / 16 * 2] >> stored % 16 * 2;
      spread[stored / 2 * 4 + place % 4] += factors.a[row][stored];
    }
    std::copy_n(spread, k, factors.a[row]);
  }
}

void Product::multiply(Warp& warp, const Factors& factors, const std::vector<Reg>* c,
                       const std::vector<Reg>& d) const {
  static double sums[kMostRows][kMostColumns];
  const int elements = m * n / kLanes;
  const int c_halves = c_type.bits == 16, d_halves = d_type.bits == 16;
  for (int index = 0; index < elements; ++index)
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto [row, column] = accumulator_place(lane, index);
      sums[row][column] =
          c ? c_type.value(warp[(*c)[index >> c_halves]][lane] >> (index & c_halves) * 16) : 0;
    }

  for (int row = 0; row < m; ++row)
    for (int first = 0; first < n; first += 8) {
      double eight[8];
      std::copy_n(&sums[row][first], 8, eight);
      for (int depth = 0; depth < k; ++depth) {
        const double a = factors.a[row][depth], *const b = &factors.b[depth][first];
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) eight[i] += a * b[i];
      }
      std::copy_n(eight, 8, &sums[row][first]);
    }

  for (int index = 0; index < elements; ++index)
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto [row, column] = accumulator_place(lane, index);
      const double sum = sums[row][column];
      u64& result = warp[d[index >> d_halves]][lane];
      if (d_type.format == &kF32) result = bits_of(float(sum));
      else if (index & d_halves) result |= d_type.code(sum) << 16;
      else if (d_type.is_real()) result = d_type.code(sum);
      else result = u64(saturates ? std::clamp<s64>(s64(sum), INT32_MIN, INT32_MAX) : s64(sum));
    }
}

}  // namespace oracle
