// From the text of PTX to a Module.
#include <cctype>
#include <cstdlib>
#include <tuple>

#include "ptx/syntax.h"

namespace oracle {
namespace {

bool is_word_character(char c) { return std::isalnum(u8(c)) || c == '_' || c == '$' || c == '%'; }

int line_of(const std::string& ptx, const char* place) {
  return 1 + int(std::count(ptx.data(), place, '\n'));
}

class Tokens {
 public:
  explicit Tokens(const std::string& ptx) : next_(ptx.c_str()) { take(); }

  std::string_view peek() const { return current_; }
  bool at_directive() const { return !current_.empty() && current_[0] == '.'; }
  bool at_number() const { return !current_.empty() && std::isdigit(u8(current_[0])); }

  std::string_view take() {
    const std::string_view taken = current_;
    if (taken.data() && taken.empty()) fail("the text ends too early");
    skip_blanks();
    const char* const start = next_;
    skip_token();
    current_ = {start, size_t(next_ - start)};
    return taken;
  }
  bool accept(std::string_view token) {
    if (current_ != token) return false;
    take();
    return true;
  }
  void expect(const char* token) {
    if (!accept(token)) fail("expected `%s` before `%s`", token, std::string(current_).c_str());
  }
  void skip_past(std::string_view token) {
    while (take() != token) continue;
  }

 private:
  void skip_blanks() {
    for (;;) {
      if (std::isspace(u8(*next_))) {
        ++next_;
      } else if (next_[0] == '/' && next_[1] == '/') {
        next_ += std::strcspn(next_, "\n");
      } else if (next_[0] == '/' && next_[1] == '*') {
        const char* const end = std::strstr(next_, "*/");
        next_ = end ? end + 2 : next_ + std::strlen(next_);
      } else {
        return;
      }
    }
  }

  // An instruction with its modifiers is one token, but `.reg.b32` is two.
  void skip_token() {
    if (!*next_) return;
    const char first = *next_++;
    if (first == '"') {
      next_ += std::strcspn(next_, "\"");
      next_ += *next_ != 0;
    } else if (first == '.' || is_word_character(first)) {
      for (;;) {
        if (next_[0] == ':' && next_[1] == ':') next_ += 2;
        if (!is_word_character(*next_) && (*next_ != '.' || first == '.')) return;
        ++next_;
      }
    }
  }

  const char* next_;
  std::string_view current_;
};

class Parser {
 public:
  explicit Parser(Module& module) : module_(module), tokens_(module.ptx) {}

  void parse() {
    try {
      while (!tokens_.peek().empty()) top_level();
    } catch (const Fault& fault) {
      fail("cannot read line %d of the PTX: %s", line_of(module_.ptx, tokens_.peek().data()),
           fault.message.c_str());
    }
  }

 private:
  void top_level() {
    if (tokens_.accept(".version") || tokens_.accept(".address_size")) {
      tokens_.take();
    } else if (tokens_.accept(".target")) {
      module_.architecture = std::atoi(tokens_.take().data() + std::strlen("sm_"));
      while (tokens_.accept(",")) tokens_.take();
    } else if (tokens_.accept(".file")) {
      const int number = int(integer());
      const std::string_view quoted = tokens_.take();
      module_.files[number] = quoted.substr(1, quoted.size() - 2);
      while (tokens_.accept(",")) tokens_.take();
    } else if (tokens_.accept(".section")) {
      tokens_.skip_past("}");
    } else if (tokens_.accept(".pragma")) {
      tokens_.skip_past(";");
    } else {
      const bool is_extern = tokens_.accept(".extern");
      if (!tokens_.accept(".visible")) tokens_.accept(".weak");
      if (tokens_.peek() == ".entry" || tokens_.peek() == ".func") return function();
      Variable declared = variable();
      declared.is_extern = is_extern;
      tokens_.expect(";");
      module_.variables[declared.name] = declared;
    }
  }

  void function() {
    Function made;
    made.is_kernel = tokens_.take() == ".entry";
    made.results = parameters();
    made.name = tokens_.take();
    made.parameters = parameters();
    while (tokens_.at_directive()) {
      if (tokens_.accept(".pragma")) {
        tokens_.skip_past(";");
        continue;
      }
      std::vector<u64>& numbers = made.directives[tokens_.take()];
      while (tokens_.at_number()) {
        numbers.push_back(integer());
        tokens_.accept(",");
      }
    }
    made.is_defined = !tokens_.accept(";");
    if (made.is_defined) braces(made, -1);
    for (Function& earlier : module_.functions) {
      if (earlier.name != made.name) continue;
      if (made.is_defined) earlier = std::move(made);
      return;
    }
    module_.functions.push_back(std::move(made));
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> all;
    if (!tokens_.accept("(")) return all;
    while (!tokens_.accept(")")) {
      all.push_back(variable());
      tokens_.accept(",");
    }
    return all;
  }

  Variable qualifiers() {
    Variable made;
    bool of_pointee = false;  // What follows `.ptr` is not about the variable.
    while (tokens_.at_directive()) {
      const std::string_view word = tokens_.take().substr(1);
      if (word == "align") {
        const u64 alignment = integer();
        if (!of_pointee) made.alignment = alignment;
      } else if (word == "ptr" || of_pointee) {
        of_pointee = true;
      } else if (word == "attribute") {
        for (const char* token : {"(", ".managed", ")"}) tokens_.expect(token);
        made.is_managed = true;
      } else if (const auto type = type_named(word)) {
        made.type = *type;
      } else {
        made.space = space_named(word);
      }
    }
    if (!made.type.bits) fail("expected a declaration");
    made.bytes = made.type.bytes();
    made.alignment = std::max(made.alignment, made.bytes);
    return made;
  }

  static Space space_named(std::string_view word) {
    if (word == "reg") return Space::registers;
    if (word == "global" || word == "const") return Space::global;
    if (word == "shared") return Space::shared;
    if (word == "local") return Space::local;
    if (word == "param") return Space::parameter;
    fail("unknown directive `.%s`", std::string(word).c_str());
  }

  Variable variable() { return declarator(qualifiers()); }

  Variable declarator(Variable made) {
    made.name = tokens_.take();
    while (tokens_.accept("[")) {
      made.bytes *= tokens_.at_number() ? integer() : 0;
      tokens_.expect("]");
    }
    if (tokens_.accept("=")) {
      const Operand value = operand();
      made.initial = value.kind == Operand::list ? value.parts : std::vector{value};
      made.bytes = std::max<u64>(made.bytes, made.initial.size() * made.type.bytes());
    }
    return made;
  }

  void braces(Function& function, int parent) {
    tokens_.expect("{");
    const int scope = int(function.scopes.size());
    function.scopes.push_back({parent});
    while (!tokens_.accept("}")) {
      if (tokens_.peek() == "{") braces(function, scope);
      else if (tokens_.accept(".loc")) location();
      else if (tokens_.accept(".pragma")) tokens_.skip_past(";");
      else if (tokens_.at_directive()) declaration(function.scopes[scope]);
      else if (!tokens_.accept(";")) statement(function, scope);
    }
  }

  void declaration(Scope& scope) {
    const Variable common = qualifiers();
    do {
      const Variable declared = declarator(common);
      if (tokens_.accept("<")) {
        scope.register_families[declared.name] = {common.type, integer()};
        tokens_.expect(">");
      } else {
        scope.variables[declared.name] = declared;
      }
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  using Position = std::tuple<int, int, int>;
  Position position() { return {int(integer()), int(integer()), int(integer())}; }

  void location() {
    const Position here = position();
    source_ = outermost_ = {std::get<0>(here), std::get<1>(here)};
    if (tokens_.accept(",")) {
      tokens_.skip_past("inlined_at");
      outermost_ = outermost_of_[position()];
    }
    outermost_of_[here] = outermost_;
  }

  void statement(Function& function, int scope) {
    Statement made;
    const char* const start = tokens_.peek().data();
    if (tokens_.accept("@")) made.guard = operand();
    std::string_view name = tokens_.take();
    if (tokens_.accept(":")) return label(function, function.scopes[scope], name);
    for (size_t dot = 0; dot != name.npos; name.remove_prefix(dot + 1)) {
      dot = name.find('.');
      made.words.push_back(name.substr(0, dot));
    }
    while (tokens_.at_directive()) made.words.push_back(tokens_.take().substr(1));
    made.operands = operands_before(";");
    made.spelling = {start, size_t(tokens_.take().data() - start)};
    made.scope = scope;
    made.source = source_;
    made.inlined_into = outermost_;
    function.body.push_back(std::move(made));
  }

  void label(const Function& function, Scope& scope, std::string_view name) {
    if (tokens_.accept(".branchtargets")) scope.branch_tables[name] = operands_before(";");
    else if (tokens_.accept(".callprototype")) tokens_.skip_past(";");
    else scope.labels[name] = u32(function.body.size());
  }

  std::vector<Operand> operands_before(std::string_view end) {
    std::vector<Operand> all;
    while (tokens_.peek() != end) {
      if (!all.empty()) tokens_.expect(",");
      all.push_back(operand());
    }
    return all;
  }

  Operand enclosed(Operand::Kind kind, std::string_view end) {
    Operand made;
    made.kind = kind;
    made.parts = operands_before(end);
    tokens_.take();
    return made;
  }

  Operand operand() {
    if (tokens_.accept("{")) return enclosed(Operand::list, "}");
    if (tokens_.accept("(")) return enclosed(Operand::list, ")");
    if (tokens_.accept("[")) return enclosed(Operand::address, "]");
    Operand made;
    if (tokens_.at_number() || tokens_.peek() == "-") {
      made = number();
      if (tokens_.accept("(")) made.parts = enclosed(Operand::list, ")").parts;  // 0xFF(name)
    } else {
      made.negated = tokens_.accept("!");
      made.word = tokens_.take();
      if (made.word == "generic" && tokens_.accept("(")) {
        made.word = tokens_.take();
        tokens_.expect(")");
      }
    }
    while (tokens_.accept("+") || tokens_.peek() == "-") made.value += integer();
    if (!tokens_.accept("|")) return made;
    return {Operand::pair, {}, false, 0, {made, operand()}};
  }

  Operand number() {
    const bool negative = tokens_.accept("-");
    if (!tokens_.at_number()) fail("expected a number");
    const std::string digits(tokens_.take());
    const char radix = digits[0] == '0' ? char(std::tolower(digits[1])) : 0;
    Operand made;
    char* end;
    if (radix == 'd') {
      made.kind = Operand::real;
      made.value = std::strtoull(&digits[2], &end, 16);
    } else if (digits.find('.') != digits.npos) {
      made.kind = Operand::real;
      made.value = bits_of(std::strtod(digits.c_str(), &end));
    } else {  // An f32 in hexadecimal is just its bits.
      made.kind = Operand::integer;
      const int base = radix == 'f' ? 16 : radix == 'b' ? 2 : 0;
      made.value = std::strtoull(&digits[base ? 2 : 0], &end, base);
    }
    if (*end && *end != 'U') fail("`%s` is not a number", digits.c_str());
    if (negative && made.kind == Operand::real) made.value ^= u64(1) << 63;
    else if (negative) made.value = radix == 'f' ? made.value ^ kF32.sign_bit() : -made.value;
    return made;
  }

  u64 integer() { return number().value; }

  Module& module_;
  Tokens tokens_;
  SourceLine source_, outermost_;
  std::map<Position, SourceLine> outermost_of_;
};

}  // namespace

Module::Module(std::string given) : ptx(std::move(given)) { Parser(*this).parse(); }

const Function* Module::function_named(std::string_view name) const {
  for (const Function& function : functions)
    if (function.name == name) return &function;
  return nullptr;
}

std::string Module::describe(const Statement& statement) const {
  constexpr size_t kLongest = 110;
  std::string shown;
  for (const char c : statement.spelling)
    if (!std::isspace(u8(c))) shown += c;
    else if (shown.back() != ' ') shown += ' ';
  if (shown.size() > kLongest) shown = shown.substr(0, kLongest) + "...";
  shown = text("`%s` (PTX line %d", shown.c_str(), line_of(ptx, statement.spelling.data()));
  const auto add = [&](const char* lead, SourceLine place) {
    const auto file = files.find(place.file);
    if (file == files.end()) return;
    const std::string name(file->second.substr(file->second.rfind('/') + 1));
    shown += text("%s%s:%d", lead, name.c_str(), place.line);
  };
  add(", ", statement.source);
  if (statement.inlined_into.line != statement.source.line) add(" in ", statement.inlined_into);
  return shown + ")";
}

const Type* Scope::type_in_a_family(std::string_view name) const {
  for (const auto& [stem, family] : register_families)
    if (name.size() > stem.size() && name.substr(0, stem.size()) == stem &&
        std::isdigit(u8(name[stem.size()])) && u64(std::atoi(&name[stem.size()])) < family.second)
      return &family.first;
  return nullptr;
}

u64 Function::product_of(std::string_view directive) const {
  const auto found = directives.find(directive);
  if (found == directives.end()) return 0;
  u64 product = 1;
  for (const u64 number : found->second) product *= number;
  return product;
}

}  // namespace oracle
