// The matrix instructions of one warp: ldmatrix, stmatrix, movmatrix and mma.sync.
#include "instructions/product.h"

namespace oracle {
namespace {

// Where half `half` of a lane's register lies in an 8 x 8 matrix.
std::pair<int, int> place_of(int lane, int half, bool transposed) {
  const int row = lane / 4, column = lane % 4 * 2 + half;
  return transposed ? std::pair(column, row) : std::pair(row, column);
}

// Lane 8 i + r has the address of row r of matrix i.
void decode_transfer(Decoder& d, bool stores) {
  const bool transposed = d.take("trans");
  const size_t count = d.take("x4") ? 4 : d.take("x2") ? 2 : d.take("x1");
  const Address at = d.address(d.operand(!stores), d.take_space());
  const std::vector<Reg> registers =
      stores ? d.sources(d.operand(1)) : d.destinations(d.operand(0));
  if (registers.size() != count) fail("expected %zu registers", count);
  d.run([=](Warp& warp, Mask) {
    u8* rows[kLanes];
    for (int lane = 0; lane < int(8 * count); ++lane)
      rows[lane] = warp.locate(lane, Space::shared, warp.shared_address(lane, at), 16, stores);
    for (size_t matrix = 0; matrix < count; ++matrix)
      for (int lane = 0; lane < kLanes; ++lane) {
        u64& value = warp[registers[matrix]][lane];
        if (!stores) value = 0;
        for (const int half : {0, 1}) {
          const auto [row, column] = place_of(lane, half, transposed);
          u8* const element = rows[8 * matrix + row] + 2 * column;
          if (stores) write_bytes(element, 2, value >> 16 * half);
          else value |= read_bytes(element, 2) << 16 * half;
        }
      }
  });
}

void decode_transposition(Decoder& d) {
  d.take("trans");
  d.run([to = d.destination(0), from = d.source(1)](Warp& warp, Mask) {
    u64 results[kLanes] = {};
    for (int lane = 0; lane < kLanes; ++lane)
      for (const int half : {0, 1}) {
        const auto [row, column] = place_of(lane, half, true);
        results[lane] |= u64(u16(warp[from][4 * row + column / 2] >> column % 2 * 16)) << 16 * half;
      }
    std::copy_n(results, kLanes, warp[to]);
  });
}

void decode_mma(Decoder& d) {
  const Product product(d, d.take("sp") || d.take("sp::ordered_metadata"));
  if (!d.take("row") || !d.take("col")) fail("unknown instruction: a product that is not .row.col");
  const std::vector<Reg> to = d.destinations(d.operand(0)), a = d.sources(d.operand(1));
  const std::vector<Reg> b = d.sources(d.operand(2)), c = d.sources(d.operand(3));
  product.require_registers(a, product.m * product.stored_depth(), product.a_type);
  product.require_registers(b, product.k * product.n, product.b_type);
  product.require_registers(c, product.m * product.n, product.c_type);
  product.require_registers(to, product.m * product.n, product.d_type);
  const Reg metadata = product.is_sparse ? d.source(4) : Reg(kZero);
  const int selector = product.is_sparse ? d.literal(5) % 2 : 0;
  d.run([=](Warp& warp, Mask) {
    static Product::Factors factors;
    product.read_a(warp, a, factors);
    product.read_b(warp, b, factors);
    if (product.is_sparse) product.spread_sparse_a(warp, metadata, selector, factors);
    product.multiply(warp, factors, &c, to);
  });
}

}  // namespace

bool decode_matrix(Decoder& d) {
  if (d.name == "mma") decode_mma(d);
  else if (d.name == "ldmatrix" || d.name == "stmatrix") decode_transfer(d, d.name == "stmatrix");
  else if (d.name == "movmatrix") decode_transposition(d);
  else return false;
  d.ignore({"sync", "aligned", "m8n8", "b16"});
  d.instruction.gathers = Instruction::Gathers::whole_warp;
  return true;
}

}  // namespace oracle
