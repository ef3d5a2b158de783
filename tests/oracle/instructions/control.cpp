// Branches, calls, the end of a thread, and the functions that the driver provides.
#include <cstdio>

#include "ptx/decoder.h"

namespace oracle {
namespace {

constexpr u64 kLargestStack = 512 << 10;

struct CallSite {
  Reg frame;
  std::vector<Slot> results, arguments;
};

u8* slot_of(Warp& warp, int lane, Reg frame, Slot slot) {
  return &warp.threads[lane].local[warp[frame][lane] + slot.offset];
}

std::string string_at(Warp& warp, int lane, u64 address) {
  std::string read;
  while (const char c = *warp.locate(lane, Space::generic, address++, 1, false)) read += c;
  return read;
}

// The arguments lie one after another, each aligned to its size.
std::string formatted(Warp& warp, int lane, const std::string& format, u64 arguments) {
  const auto next = [&](int bytes) {
    arguments = round_up(arguments, bytes) + bytes;
    return read_bytes(warp.locate(lane, Space::generic, arguments - bytes, bytes, false), bytes);
  };
  std::string output;
  for (size_t at = 0; at < format.size(); ++at) {
    const size_t end = format[at] == '%' ? format.find_first_of("%cdiouxXpsaAeEfFgG", at + 1) : at;
    if (end == at || end == format.npos) {
      output += format[at];
      continue;
    }
    std::string piece;
    for (; at <= end; ++at)
      piece += format[at] == '*' ? std::to_string(s32(next(4))) : std::string(1, format[at]);
    const char kind = format[--at];
    if (kind == '%') output += '%';
    else if (kind == 's') output += text(piece.c_str(), string_at(warp, lane, next(8)).c_str());
    else if (std::strchr("aAeEfFgG", kind)) output += text(piece.c_str(), as_f64(next(8)));
    else if (piece.find_first_of("lzjtp") != piece.npos) output += text(piece.c_str(), next(8));
    else output += text(piece.c_str(), u32(next(4)));
  }
  return output;
}

using Builtin = u64 (*)(Warp& warp, int lane, const std::vector<u64>& arguments);

u64 print(Warp& warp, int lane, const std::vector<u64>& arguments) {
  const std::string format = string_at(warp, lane, arguments.at(0));
  const std::string output = formatted(warp, lane, format, arguments.at(1));
  std::fwrite(output.data(), 1, output.size(), stdout);
  return 0;
}

u64 fail_assertion(Warp& warp, int lane, const std::vector<u64>& arguments) {
  std::fprintf(stderr, "%s:%u: %s: %s, thread %d: Assertion `%s` failed.\n",
               string_at(warp, lane, arguments.at(1)).c_str(), u32(arguments.at(2)),
               string_at(warp, lane, arguments.at(3)).c_str(), warp.block->name().c_str(),
               warp.thread_index(lane), string_at(warp, lane, arguments.at(0)).c_str());
  throw Trap{true};
}

u64 allocate(Warp& warp, int, const std::vector<u64>& arguments) {
  const Allocation* const made = warp.grid->memory.allocate(Allocation::device, arguments.at(0));
  return made ? made->address : 0;
}

u64 release(Warp& warp, int, const std::vector<u64>& arguments) {
  const Allocation* const found = warp.grid->memory.find(arguments.at(0));
  if (found && found->address == arguments[0]) warp.grid->memory.release(*found);
  else if (arguments[0]) fail("free of 0x%lx, which malloc did not return", arguments[0]);
  return 0;
}

Builtin builtin_named(std::string_view name) {
  if (name == "vprintf") return print;
  if (name == "__assertfail") return fail_assertion;
  if (name == "malloc") return allocate;
  return name == "free" ? release : nullptr;
}

void call_builtin(Warp& warp, int lane, const CallSite& site, Builtin builtin) {
  std::vector<u64> arguments;
  for (const Slot slot : site.arguments)
    arguments.push_back(read_bytes(slot_of(warp, lane, site.frame, slot), int(slot.bytes)));
  const u64 result = builtin(warp, lane, arguments);
  for (const Slot slot : site.results)
    write_bytes(slot_of(warp, lane, site.frame, slot), int(slot.bytes), result);
}

// Each function has registers of its own, so only a recursion has to save any.
void enter(Warp& warp, int lane, const CallSite& site, const Routine& callee) {
  if (site.arguments.size() != callee.parameters.size()) fail("the wrong number of arguments");
  Thread& thread = warp.threads[lane];
  const u64 caller_frame = warp[site.frame][lane], frame = thread.local.size();
  if (frame + callee.frame_bytes > kLargestStack) fail("the stack overflows");
  const u64 result = site.results.empty() ? 0 : caller_frame + site.results[0].offset;
  Call call{&callee, warp.pc[lane], result, {}};
  const auto is_callee = [&](const Call& outer) { return outer.callee == &callee; };
  if (std::any_of(thread.calls.begin(), thread.calls.end(), is_callee))
    for (const Reg reg : callee.registers) call.saved_registers.push_back(warp[reg][lane]);
  thread.calls.push_back(std::move(call));
  thread.local.resize(frame + callee.frame_bytes, 0xFF);
  for (size_t i = 0; i < site.arguments.size(); ++i)
    std::copy_n(&thread.local[caller_frame + site.arguments[i].offset],
                std::min(site.arguments[i].bytes, callee.parameters[i].bytes),
                &thread.local[frame + callee.parameters[i].offset]);
  warp[callee.frame][lane] = frame;
  warp.pc[lane] = callee.entry;
}

void leave(Warp& warp, int lane) {
  Thread& thread = warp.threads[lane];
  const Call& call = thread.calls.back();
  const Routine& callee = *call.callee;
  for (const Slot slot : callee.results)
    std::copy_n(slot_of(warp, lane, callee.frame, slot), slot.bytes,
                &thread.local[call.result_address]);
  thread.local.resize(warp[callee.frame][lane]);
  for (size_t i = 0; i < call.saved_registers.size(); ++i)
    warp[callee.registers[i]][lane] = call.saved_registers[i];
  warp.pc[lane] = call.return_to;
  thread.calls.pop_back();
}

const Routine& routine_at(const Program& program, u64 address) {
  for (const auto& routine : program.routines)
    if (kFunctionWindow + (routine->function - program.module.functions.data()) == address)
      return *routine;
  fail("a call through 0x%lx, which is no function", address);
}

void decode_call(Decoder& d) {
  CallSite site{d.routine().frame, {}, {}};
  const size_t position = d.operand(0).kind == Operand::list;
  if (position)
    for (const Operand& part : d.operand(0).parts) site.results.push_back(d.slot(part));
  if (position + 1 < d.operand_count())
    for (const Operand& part : d.operand(position + 1).parts)
      site.arguments.push_back(d.slot(part));

  const Function* const function = d.function_named(d.operand(position).word);
  if (!function) {
    d.link_every_function();
    d.run([=, pointer = d.source(position)](Warp& warp, Mask lanes) {
      for (const int lane : Lanes{lanes})
        enter(warp, lane, site, routine_at(warp.grid->launch.program, warp[pointer][lane]));
    });
  } else if (const Builtin builtin = builtin_named(function->name);
             builtin && !function->is_defined) {
    d.run([=](Warp& warp, Mask lanes) {
      for (const int lane : Lanes{lanes}) call_builtin(warp, lane, site, builtin);
    });
  } else {
    d.run([=, callee = &d.link(*function)](Warp& warp, Mask lanes) {
      for (const int lane : Lanes{lanes}) enter(warp, lane, site, *callee);
    });
  }
}

void decode_indexed_branch(Decoder& d) {
  d.take("idx");
  d.run([index = d.source(0), targets = d.branch_table(d.operand(1))](Warp& warp, Mask lanes) {
    for (const int lane : Lanes{lanes}) {
      if (u32(warp[index][lane]) >= targets.size()) fail("out of range: the index of a branch");
      warp.pc[lane] = targets[u32(warp[index][lane])];
    }
  });
}

}  // namespace

bool decode_control(Decoder& d) {
  if (d.name == "bra") {
    d.instruction.target = d.label(d.operand(0));
  } else if (d.name == "brx") {
    decode_indexed_branch(d);
  } else if (d.name == "call") {
    decode_call(d);
  } else if (d.name == "exit" || (d.name == "ret" && d.routine().function->is_kernel)) {
    d.run([](Warp& warp, Mask lanes) { warp.exit(lanes); });
  } else if (d.name == "ret") {
    d.run([](Warp& warp, Mask lanes) {
      for (const int lane : Lanes{lanes}) leave(warp, lane);
    });
  } else if (d.name == "trap") {
    d.run([](Warp&, Mask) { throw Trap{false}; });
  } else if (d.name == "nanosleep") {
    d.take_type();
    d.run([](Warp& warp, Mask lanes) { warp.idle(lanes); });
  } else if (d.name == "griddepcontrol") {  // The kernel before has always ended.
    d.ignore({"wait", "launch_dependents"});
    d.run([](Warp&, Mask) {});
  } else {
    return false;
  }
  d.take("uni");
  d.instruction.reschedules = true;
  return true;
}

}  // namespace oracle
