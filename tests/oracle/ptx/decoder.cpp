// Resolves the names of a kernel, and hands each statement to its family of instructions.
#include "ptx/decoder.h"

namespace oracle {

class Linker {
 public:
  explicit Linker(Program& linked) : program(linked) {}

  void link_kernel(const Function& kernel) {
    link(kernel);
    for (size_t next = 0; next < program.routines.size(); ++next) decode(*program.routines[next]);
  }

  const Routine& link(const Function& function) {
    for (const auto& known : program.routines)
      if (known->function == &function) return *known;
    if (!function.is_defined) fail("`%s` is not defined", std::string(function.name).c_str());
    Routine& made = *program.routines.emplace_back(new Routine);
    made.function = &function;
    made.frame = new_register(made);
    return made;
  }

  Reg constant(u64 value) {
    const auto [entry, is_new] = program.constants.insert({value, program.register_count});
    program.register_count += is_new;
    return entry->second;
  }

  // A register has the space `registers`.
  Address resolve(std::string_view name, int scope) {
    const std::vector<Scope>& scopes = routine->function->scopes;
    for (; scope >= 0; scope = scopes[scope].parent) {
      if (const auto known = names_.find({scope, name}); known != names_.end())
        return known->second;
      const auto variable = scopes[scope].variables.find(name);
      if (variable != scopes[scope].variables.end())
        return names_[{scope, name}] = place(variable->second);
      if (scopes[scope].type_in_a_family(name))
        return names_[{scope, name}] = {new_register(*routine), 0, Space::registers};
    }
    return resolve_outside(name);
  }

  Program& program;
  Routine* routine = nullptr;

 private:
  Reg new_register(Routine& owner) {
    owner.registers.push_back(program.register_count);
    return program.register_count++;
  }

  Address resolve_outside(std::string_view name) {
    if (name == "_") return {kSink, 0, Space::registers};
    if (name == "WARP_SZ") return {constant(kLanes), 0, Space::registers};
    for (Reg index = 0; index < std::size(kSpecialRegisters); ++index)
      if (kSpecialRegisters[index] == name) return {kFirstSpecial + index, 0, Space::registers};
    const Module& module = program.module;
    if (const auto found = module.addresses.find(name); found != module.addresses.end())
      return {kZero, found->second, Space::global};
    if (const auto known = module_shared_.find(name); known != module_shared_.end())
      return known->second;
    const auto variable = module.variables.find(name);
    if (variable == module.variables.end()) fail("unknown name `%s`", std::string(name).c_str());
    return module_shared_[name] = place(variable->second);
  }

  static u64 append(u64& used, const Variable& variable) {
    const u64 start = round_up(used, variable.alignment);
    used = start + variable.bytes;
    return start;
  }

  Address place(const Variable& variable) {
    if (variable.space == Space::registers) return {new_register(*routine), 0, Space::registers};
    if (variable.space == Space::global) fail("a global variable is declared inside a function");
    if (variable.space != Space::shared)  // The parameters of calls live in the frame too.
      return {routine->frame, append(routine->frame_bytes, variable), Space::local};
    if (!variable.is_extern)
      return {kStaticShared, append(program.static_shared_bytes, variable), Space::shared};
    u64& alignment = program.dynamic_shared_alignment;
    alignment = std::max(alignment, variable.alignment);
    return {kDynamicShared, 0, Space::shared};
  }

  std::vector<Slot> place_all(const std::vector<Variable>& variables) {
    std::vector<Slot> slots;
    for (const Variable& variable : variables) {
      if (variable.space != Space::parameter) fail("a parameter is not in `.param`");
      const Address at =
          routine->function->is_kernel
              ? Address{kZero, append(program.parameter_bytes, variable), Space::parameter}
              : place(variable);
      names_[{0, variable.name}] = at;
      slots.push_back({at.offset, variable.bytes});
    }
    return slots;
  }

  void decode(Routine& next) {
    routine = &next;
    names_.clear();
    next.entry = u32(program.code.size());
    next.results = place_all(next.function->results);
    next.parameters = place_all(next.function->parameters);
    for (const Statement& statement : next.function->body) {
      try {
        decode(statement);
      } catch (const Fault& fault) {
        fail("%s\n  at %s", fault.message.c_str(), program.module.describe(statement).c_str());
      }
    }
    static const Statement last_return = {std::nullopt, {"ret"}, {}, 0, {}, {}, {}};
    decode(last_return);
    next.frame_bytes = round_up(next.frame_bytes, kFrameAlignment);
  }

  void decode(const Statement& statement) {
    Instruction& instruction = program.code.emplace_back();
    instruction.statement = &statement;
    Decoder d(*this, statement, instruction);
    if (statement.guard) instruction.guard = d.condition(*statement.guard);
    const bool known = decode_move(d) || decode_comparison(d) || decode_conversion(d) ||
                       decode_access(d) || decode_control(d) || decode_collective(d) ||
                       decode_barrier(d) || decode_copy(d) || decode_matrix(d) || decode_wgmma(d) ||
                       (d.has_real_type() ? decode_float(d) : decode_integer(d));
    if (!known) fail("unknown instruction `%s`", std::string(d.name).c_str());
    if (!d.modifiers().empty())
      fail("unknown instruction: `%s` with `.%s`", std::string(d.name).c_str(),
           std::string(d.modifiers()[0]).c_str());
  }

  std::map<std::pair<int, std::string_view>, Address> names_;
  std::map<std::string_view, Address> module_shared_;
};

Program::Program(const Module& loaded, const Function& kernel) : module(loaded) {
  Linker(*this).link_kernel(kernel);
}

Decoder::Decoder(Linker& linker, const Statement& statement, Instruction& decoded)
    : name(statement.words[0]),
      instruction(decoded),
      linker_(linker),
      statement_(statement),
      modifiers_(statement.words.begin() + 1, statement.words.end()) {}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Decoder::take_one_of(Words modifiers) {
  for (const std::string_view modifier : modifiers)
    if (take(modifier)) return modifier;
  return {};
}

void Decoder::ignore(Words modifiers) {
  for (const std::string_view modifier : modifiers) take(modifier);
}

void Decoder::ignore_ordering() {
  ignore(
      {"weak", "relaxed", "acquire", "release", "acq_rel", "sc", "cta", "cluster", "gpu", "sys"});
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_)
    if (const auto type = type_named(modifier)) {
      take(modifier);
      literals_are_f32_ = type->bits == 32;
      return *type;
    }
  fail("unknown instruction: `%s` without a known type", std::string(name).c_str());
}

Space Decoder::take_space() {
  if (take("global") || take("const")) return Space::global;
  if (take("shared") || take("shared::cta") || take("shared::cluster")) return Space::shared;
  if (take("local")) return Space::local;
  if (take("param") || take("param::entry") || take("param::func"))
    return routine().function->is_kernel ? Space::parameter : Space::local;
  return Space::generic;
}

Rounding Decoder::take_rounding() {
  if (take("rz")) return Rounding::toward_zero;
  if (take("rm")) return Rounding::down;
  if (take("rp")) return Rounding::up;
  if (take("rna")) return Rounding::nearest_away;
  take("rn");
  return Rounding::nearest_even;
}

int Decoder::take_vector_length() { return take("v2") ? 2 : take("v4") ? 4 : take("v8") ? 8 : 1; }

bool Decoder::has_real_type() const {
  for (const std::string_view modifier : modifiers_)
    if (const auto type = type_named(modifier); type && type->is_real()) return true;
  return false;
}

const Operand& Decoder::operand(size_t index) const {
  if (index >= operand_count()) fail("too few operands");
  return statement_.operands[index];
}

bool Decoder::is_predicate(const Operand& given) const {
  const std::vector<Scope>& scopes = routine().function->scopes;
  for (int scope = statement_.scope; scope >= 0; scope = scopes[scope].parent) {
    const auto found = scopes[scope].variables.find(given.word);
    if (found != scopes[scope].variables.end()) return found->second.type.kind == Type::predicate;
    if (const Type* type = scopes[scope].type_in_a_family(given.word))
      return type->kind == Type::predicate;
  }
  return false;
}

Reg Decoder::source(const Operand& given) {
  if (given.kind == Operand::integer) return linker_.constant(given.value);
  if (given.kind == Operand::real)
    return linker_.constant(literals_are_f32_ ? bits_of(float(as_f64(given.value))) : given.value);
  if (given.kind != Operand::name || given.negated || given.value) fail("expected a register");
  const Address found = linker_.resolve(given.word, statement_.scope);
  if (found.space != Space::registers) fail("expected a register, not a variable");
  instruction.reads.push_back(found.base);
  return found.base;
}

Reg Decoder::destination(const Operand& given) {
  if (given.kind != Operand::name) fail("expected a register");
  const Reg reg = source(given);
  instruction.reads.pop_back();
  instruction.writes.push_back(reg);
  return reg;
}

std::vector<Reg> Decoder::sources(const Operand& list) {
  if (list.kind != Operand::list) return {source(list)};
  std::vector<Reg> all;
  for (const Operand& part : list.parts) all.push_back(source(part));
  return all;
}

std::vector<Reg> Decoder::destinations(const Operand& list) {
  if (list.kind != Operand::list) return {destination(list)};
  std::vector<Reg> all;
  for (const Operand& part : list.parts) all.push_back(destination(part));
  return all;
}

std::pair<Reg, Reg> Decoder::destination_pair(size_t index) {
  const Operand& given = operand(index);
  if (given.kind != Operand::pair) return {destination(given), kSink};
  return {destination(given.parts[0]), destination(given.parts[1])};
}

Condition Decoder::condition(const Operand& given) {
  if (given.kind == Operand::integer) return {kZero, given.value != 0};
  Operand plain = given;
  plain.negated = false;
  return {source(plain), given.negated};
}

Decoder::Sources Decoder::arithmetic_sources(size_t count) {
  if (operand_count() != count + 1) fail("expected %zu operands", count + 1);
  const auto at = [&](size_t index) { return index <= count ? source(index) : Reg(kZero); };
  return {at(1), at(2), at(3), at(4)};
}

u64 Decoder::literal(size_t index) const {
  if (operand(index).kind != Operand::integer) fail("expected a number");
  return operand(index).value;
}

Address Decoder::address(const Operand& given, Space space) {
  const Operand& inner = given.kind == Operand::address ? given.parts.at(0) : given;
  if (inner.kind != Operand::name) return {source(inner), 0, space};
  const Address found = linker_.resolve(inner.word, statement_.scope);
  if (found.space != Space::registers) return {found.base, found.offset + inner.value, found.space};
  instruction.reads.push_back(found.base);
  return {found.base, inner.value, space};
}

u32 Decoder::label(const Operand& given) const {
  const std::vector<Scope>& scopes = routine().function->scopes;
  for (int scope = statement_.scope; scope >= 0; scope = scopes[scope].parent)
    if (const auto found = scopes[scope].labels.find(given.word);
        found != scopes[scope].labels.end())
      return routine().entry + found->second;
  fail("unknown label `%s`", std::string(given.word).c_str());
}

std::vector<u32> Decoder::branch_table(const Operand& given) const {
  const std::vector<Scope>& scopes = routine().function->scopes;
  for (int scope = statement_.scope; scope >= 0; scope = scopes[scope].parent) {
    const auto found = scopes[scope].branch_tables.find(given.word);
    if (found == scopes[scope].branch_tables.end()) continue;
    std::vector<u32> targets;
    for (const Operand& target : found->second) targets.push_back(label(target));
    return targets;
  }
  fail("unknown branch table `%s`", std::string(given.word).c_str());
}

Slot Decoder::slot(const Operand& parameter) {
  const std::vector<Scope>& scopes = routine().function->scopes;
  for (int scope = statement_.scope; scope >= 0; scope = scopes[scope].parent) {
    const auto found = scopes[scope].variables.find(parameter.word);
    if (found != scopes[scope].variables.end() && found->second.space == Space::parameter)
      return {linker_.resolve(parameter.word, scope).offset, found->second.bytes};
  }
  fail("the arguments and results of a call must be in `.param`");
}

const Routine& Decoder::routine() const { return *linker_.routine; }

const Function* Decoder::function_named(std::string_view wanted) const {
  return linker_.program.module.function_named(wanted);
}

const Routine& Decoder::link(const Function& function) { return linker_.link(function); }

void Decoder::link_every_function() {
  for (const Function& function : linker_.program.module.functions)
    if (function.is_defined && !function.is_kernel) linker_.link(function);
}

}  // namespace oracle
