// A PTX module as it is written. Every string_view points into the module's text.
#pragma once

#include <map>

#include "ptx/types.h"

namespace oracle {

enum class Space { generic, global, shared, local, parameter, registers };

struct Operand {
  enum Kind { name, integer, real, list, address, pair };

  Kind kind = name;
  std::string_view word;       // of a name
  bool negated = false;        // !p
  u64 value = 0;               // a number (a real as an f64), or what is added to a name
  std::vector<Operand> parts;  // {a, b}, (a, b), [a, b] or a|b
};

struct Variable {
  std::string_view name;
  Space space = Space::generic;
  Type type;
  u64 bytes = 0, alignment = 1;
  bool is_extern = false, is_managed = false;
  std::vector<Operand> initial;
};

// What a pair of braces declares.
struct Scope {
  int parent;
  std::map<std::string_view, Variable> variables = {};
  std::map<std::string_view, std::pair<Type, u64>> register_families = {};  // %r<20>
  std::map<std::string_view, u32> labels = {};  // to the number of a statement
  std::map<std::string_view, std::vector<Operand>> branch_tables = {};

  const Type* type_in_a_family(std::string_view name) const;  // or null
};

struct SourceLine {
  int file = 0, line = 0;
};

struct Statement {
  std::optional<Operand> guard;
  std::vector<std::string_view> words;  // the name, then the modifiers
  std::vector<Operand> operands;
  int scope = 0;
  std::string_view spelling;
  SourceLine source, inlined_into;
};

struct Function {
  std::string_view name;
  bool is_kernel = false, is_defined = false;
  std::vector<Variable> results, parameters;
  std::map<std::string_view, std::vector<u64>> directives;  // .maxntid 128, 1, 1
  std::vector<Scope> scopes;
  std::vector<Statement> body;

  // Of the directive's numbers; 0 if it is absent.
  u64 product_of(std::string_view directive) const;
};

struct Module {
  explicit Module(std::string ptx);
  Module(const Module&) = delete;

  const Function* function_named(std::string_view name) const;
  // The statement, its line in the PTX, and the source that it came from.
  std::string describe(const Statement& statement) const;

  const std::string ptx;
  int architecture = 0;  // 90 for sm_90a
  std::vector<Function> functions;
  std::map<std::string_view, Variable> variables;
  std::map<int, std::string_view> files;
  std::map<std::string_view, u64> addresses;  // of global variables and functions, once loaded
};

}  // namespace oracle
