// The products of a warpgroup. Each of its warps computes 16 rows, and waits, for itself.
#include "instructions/product.h"

namespace oracle {
namespace {

struct Descriptor {
  explicit Descriptor(u64 bits)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        first_row(bits >> 49 & 7),
        width(bits >> 62 ? 256 >> (bits >> 62) : 16) {}

  static u32 field(u64 bits, int position) { return u32(bits >> position & 0x3FFF) * 16; }

  // The operand is made of groups of 8 rows, each `width` bytes long. A row is an m or n, or in a
  // transposed operand a k.
  u32 address(u32 row, u32 byte, bool transposed) const {
    const bool swaps = transposed && width == 16;
    const u32 next_group = swaps ? leading : stride, next_slab = swaps ? stride : leading;
    const u32 plain = start + row / 8 * next_group + row % 8 * width + byte / width * next_slab;
    return swizzle(plain + byte % width, width, first_row);
  }

  u32 start, leading, stride, first_row, width;
};

struct SharedOperand {
  Reg descriptor = kZero;
  bool transposed = false;
};

// Calls set(m or n, k, value) for `count` of the former, from `first`, and all `depth` of the
// latter.
template <class Set>
void read_shared(Warp& warp, SharedOperand operand, const Type& type, int first, int count,
                 int depth, Set set) {
  const Descriptor descriptor(warp.uniform(operand.descriptor, kAllLanes, ~u64(0)));
  SharedMemory& shared = warp.block->shared;
  u32 fence = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    fence = std::max(fence, shared.last_fence(warp.thread_index(lane)));

  const bool transposed = operand.transposed;
  const int size = type.bytes(), per_piece = 16 / size;
  for (int across = 0; across < count; across += transposed ? per_piece : 1)
    for (int k = 0; k < depth; k += transposed ? 1 : per_piece) {
      const u32 address = transposed ? descriptor.address(k, (first + across) * size, true)
                                     : descriptor.address(first + across, k * size, false);
      const u8* const piece = shared.begin_read(address, 16, *warp.current);
      shared.require_fenced_writes(address, 16, fence);
      warp.products.in_flight.back().pieces.push_back(address);
      for (int i = 0; i < per_piece; ++i)
        set(across + i * transposed, k + i * !transposed,
            type.value(read_bytes(piece + i * size, size)));
    }
}

struct Wgmma {
  explicit Wgmma(Decoder& d)
      : product(d, d.take("sp")), accumulators(d.destinations(d.operand(0))) {
    product.require_registers(accumulators, product.m * product.n, product.d_type);
    if (d.operand(1).kind == Operand::list) {
      a_registers = d.sources(d.operand(1));
      product.require_registers(a_registers, product.m * product.stored_depth(), product.a_type);
    } else {
      a.descriptor = d.source(1);
    }
    b.descriptor = d.source(2);
    size_t next = 3;
    if (product.is_sparse) {
      metadata = d.source(next++);
      selector = d.literal(next++) % 2;
    }
    accumulates = d.condition(d.operand(next++));
    if (product.a_type.is_real()) {
      for (const size_t end = next + 2; next < end; ++next) sign *= double(s64(d.literal(next)));
      if (sign != 1 && sign != -1) fail("the scales of a and b must be 1 or -1");
    }
    if (product.a_type.bits == 16) {
      if (a_registers.empty()) a.transposed = d.literal(next++);
      b.transposed = d.literal(next++);
    }
    if (next != d.operand_count()) fail("expected %zu operands", next);
  }

  void operator()(Warp& warp, Mask) const {
    begin(warp);
    static Product::Factors factors;
    if (a_registers.empty())
      read_shared(warp, a, product.a_type, warp.index % 4 * product.m, product.m,
                  product.stored_depth(),
                  [](int m, int k, double value) { factors.a[m][k] = value; });
    else product.read_a(warp, a_registers, factors);
    read_shared(warp, b, product.b_type, 0, product.n, product.k,
                [this](int n, int k, double value) { factors.b[k][n] = sign * value; });
    if (product.is_sparse) product.spread_sparse_a(warp, metadata, selector, factors);
    const Mask adding = warp.lanes_where(accumulates);
    if (adding && adding != kAllLanes) fail("only some lanes of the warp accumulate");
    product.multiply(warp, factors, adding ? &accumulators : nullptr, accumulators);
  }

  void begin(Warp& warp) const {
    Products& products = warp.products;
    if (!products.fenced) fail("a wgmma without a wgmma.fence before it");
    products.written_by.resize(warp.grid->launch.program.register_count);
    products.read_by.resize(products.written_by.size());
    for (const Reg reg : a_registers) {
      if (products.written_by[reg] > products.finished_group)
        fail("a read of an accumulator whose wgmma is in flight");
      products.read_by[reg] = products.open_group;
    }
    for (const Reg reg : accumulators) products.written_by[reg] = products.open_group;
    products.in_flight.push_back({products.open_group, {}});
    ++products.issued;
  }

  Product product;
  std::vector<Reg> accumulators, a_registers;
  SharedOperand a, b;
  Reg metadata = kZero;
  int selector = 0;
  Condition accumulates;
  double sign = 1;
};

void finish_all_but(Warp& warp, u64 left) {
  Products& products = warp.products;
  const u64 committed = products.open_group - 1;
  products.finished_group =
      std::max(products.finished_group, committed - std::min(committed, left));
  auto reading = products.in_flight.begin();
  for (; reading != products.in_flight.end() && reading->group <= products.finished_group;
       ++reading)
    for (const u32 address : reading->pieces) warp.block->shared.end_read(address, 16);
  products.in_flight.erase(products.in_flight.begin(), reading);
}

void decode_wait(Decoder& d) {
  d.instruction.reschedules = true;
  d.run([left = d.literal(0)](Warp& warp, Mask lanes) {
    warp.sleep_until(lanes, [=, &warp] { finish_all_but(warp, left); });
  });
}

}  // namespace

bool decode_wgmma(Decoder& d) {
  if (d.name != "wgmma") return false;
  if (d.take("mma_async")) d.run(Wgmma(d));
  else if (d.take("fence")) d.run([](Warp& warp, Mask) { warp.products.fenced = true; });
  else if (d.take("commit_group")) d.run([](Warp& warp, Mask) { ++warp.products.open_group; });
  else if (d.take("wait_group")) decode_wait(d);
  else return false;
  d.ignore({"sync", "aligned"});
  d.instruction.gathers = Instruction::Gathers::whole_warp;
  d.instruction.in_flight = Instruction::InFlight::accumulate;
  return true;
}

}  // namespace oracle
