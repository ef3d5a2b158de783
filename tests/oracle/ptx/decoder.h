// What the files in instructions/ use to turn a statement into an Instruction.
#pragma once

#include "machine/machine.h"

namespace oracle {

class Linker;

class Decoder {
 public:
  using Words = std::initializer_list<std::string_view>;

  Decoder(Linker& linker, const Statement& statement, Instruction& instruction);

  // Each modifier is taken once. One that nothing takes makes the instruction unknown.
  bool take(std::string_view modifier);
  std::string_view take_one_of(Words modifiers);  // empty if there is none
  void ignore(Words modifiers);
  void ignore_ordering();  // Memory is sequentially consistent here.
  Type take_type();
  Space take_space();
  Rounding take_rounding();
  int take_vector_length();
  bool has_real_type() const;
  const std::vector<std::string_view>& modifiers() const { return modifiers_; }

  size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(size_t index) const;

  bool is_predicate(const Operand& operand) const;
  Reg source(const Operand& operand);
  Reg source(size_t index) { return source(operand(index)); }
  Reg destination(const Operand& operand);
  Reg destination(size_t index) { return destination(operand(index)); }
  std::vector<Reg> sources(const Operand& list);  // or a single operand
  std::vector<Reg> destinations(const Operand& list);
  std::pair<Reg, Reg> destination_pair(size_t index);  // d|p, or d alone
  Condition condition(const Operand& operand);
  u64 literal(size_t index) const;
  // A register, a number or a variable, each plus an offset; in brackets or not.
  Address address(const Operand& operand, Space space);
  u32 label(const Operand& operand) const;
  std::vector<u32> branch_table(const Operand& operand) const;
  Slot slot(const Operand& parameter);
  const Routine& routine() const;
  const Function* function_named(std::string_view name) const;
  const Routine& link(const Function& function);
  void link_every_function();

  template <class Body>
  void run(Body body) {
    struct Closure : Action {
      explicit Closure(Body given) : body(std::move(given)) {}
      void run(Warp& warp, Mask lanes) const override { body(warp, lanes); }
      Body body;
    };
    instruction.action.reset(new Closure(std::move(body)));
  }

  // In each lane, the first operand becomes a function of the others.
  template <class Formula>
  void compute(Formula formula) {
    const Sources from = arithmetic_sources(arity<Formula>());
    run([=, to = destination(0)](Warp& warp, Mask lanes) {
      apply(formula, warp, lanes, to, from);
    });
  }

  struct Sources {
    Reg a, b, c, d;
  };
  Sources arithmetic_sources(size_t count);

  template <class Formula>
  static constexpr size_t arity() {
    return std::is_invocable_v<Formula, u64>             ? 1
           : std::is_invocable_v<Formula, u64, u64>      ? 2
           : std::is_invocable_v<Formula, u64, u64, u64> ? 3
                                                         : 4;
  }

  template <class Formula>
  static void apply(Formula formula, Warp& warp, Mask lanes, Reg to, Sources from) {
    u64* const result = warp[to];
    const u64 *a = warp[from.a], *b = warp[from.b], *c = warp[from.c], *d = warp[from.d];
    for (const int lane : Lanes{lanes}) {
      if constexpr (arity<Formula>() == 1) result[lane] = formula(a[lane]);
      else if constexpr (arity<Formula>() == 2) result[lane] = formula(a[lane], b[lane]);
      else if constexpr (arity<Formula>() == 3) result[lane] = formula(a[lane], b[lane], c[lane]);
      else result[lane] = formula(a[lane], b[lane], c[lane], d[lane]);
    }
  }

  const std::string_view name;
  Instruction& instruction;

 private:
  Linker& linker_;
  const Statement& statement_;
  std::vector<std::string_view> modifiers_;
  bool literals_are_f32_ = false;
};

// Each returns false if the instruction is not one of its family.
bool decode_move(Decoder& d);
bool decode_comparison(Decoder& d);
bool decode_conversion(Decoder& d);
bool decode_access(Decoder& d);
bool decode_control(Decoder& d);
bool decode_collective(Decoder& d);
bool decode_barrier(Decoder& d);
bool decode_copy(Decoder& d);
bool decode_matrix(Decoder& d);
bool decode_wgmma(Decoder& d);
bool decode_float(Decoder& d);
bool decode_integer(Decoder& d);

}  // namespace oracle
