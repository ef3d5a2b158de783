// A stack and the registers to resume it with.
#pragma once

#include <sys/mman.h>

#include "blocks.h"

#if !(defined(__x86_64__) || defined(__aarch64__)) || !defined(__LP64__)
#undef CHOREO_UCONTEXT
#define CHOREO_UCONTEXT 1
#endif
#ifdef CHOREO_UCONTEXT
#include <ucontext.h>
#endif

#ifndef CHOREO_FIBER_STACK_BYTES
#define CHOREO_FIBER_STACK_BYTES (4 << 20)
#endif

#ifdef CHOREO_ASAN
extern "C" {
void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
void __asan_unpoison_memory_region(const volatile void*, std::size_t);
}
#endif

// g++ must not learn from the body that vector registers survive a call.
#ifdef __clang__
#define CHOREO_OPAQUE CHOREO_OUTLINE
#else
#define CHOREO_OPAQUE inline __attribute__((__noipa__))
#endif

namespace choreo::detail::co_impl {

#ifdef CHOREO_UCONTEXT

using Registers = ucontext_t;

inline void aim_registers(Registers& registers, char* bottom, char* top, void (*entry)()) {
  getcontext(&registers);
  registers.uc_stack.ss_sp = bottom;
  registers.uc_stack.ss_size = size_t(top - bottom);
  registers.uc_link = nullptr;
  makecontext(&registers, entry, 0);
}

// Not swapcontext, of which AddressSanitizer warns.
CHOREO_OPAQUE void switch_registers(Registers* from, Registers* to) {
  volatile bool has_left = false;
  getcontext(from);
  if (has_left) return;
  has_left = true;
  setcontext(to);
}

#else

struct Registers {
  void *stack, *frame;
  void (*resume)();
};

inline void aim_registers(Registers& registers, char*, char* top, void (*entry)()) {
#ifdef __x86_64__
  top -= sizeof(void*);  // a null return address, where backtraces end
#endif
  registers = {top, nullptr, entry};
}

// The compiler saves the other registers that a call preserves, because they are named as lost.
CHOREO_OPAQUE void switch_registers(Registers* from, Registers* to) {
#ifdef __x86_64__
  asm volatile(
      "leaq 1f(%%rip), %%rax\n\t"
      "movq %%rsp, (%0)\n\t"
      "movq %%rbp, 8(%0)\n\t"
      "movq %%rax, 16(%0)\n\t"
      "movq (%1), %%rsp\n\t"
      "movq 8(%1), %%rbp\n\t"
      "jmpq *16(%1)\n"
      "1: endbr64"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "cc",
        "memory");
#else
  register Registers* saved asm("x0") = from;
  register Registers* loaded asm("x1") = to;
  asm volatile(
      "adr x16, 1f\n\t"
      "mov x17, sp\n\t"
      "stp x17, x29, [%0]\n\t"
      "str x16, [%0, #16]\n\t"
      "ldp x17, x29, [%1]\n\t"
      "ldr x16, [%1, #16]\n\t"
      "mov sp, x17\n\t"
      "mov x30, xzr\n\t"
      "br x16\n"
      "1: hint #36"  // bti j
      : "+r"(saved), "+r"(loaded)
      :
      : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
        "x16", "x17", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30",
        "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15", "cc", "memory");
#endif
}

#endif

class Context {
 public:
  // The stack that is running now.
  Context() = default;

  // A new stack. `entry` must call `arrive` first, and never return.
  explicit Context(void (*entry)()) {
    void* const mapped = mmap(nullptr, guard_bytes + usable_bytes, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) out_of_memory();
    mapping = static_cast<char*>(mapped);
    char* const lowest = mapping + guard_bytes;
    if (mprotect(lowest, usable_bytes, PROT_READ | PROT_WRITE) != 0) {
      munmap(mapping, guard_bytes + usable_bytes);
      out_of_memory();
    }
#ifdef MADV_NOHUGEPAGE
    madvise(lowest, usable_bytes, MADV_NOHUGEPAGE);
#endif
    bottom = lowest;
    size = usable_bytes;
    // Stacks that all started at the end of a page would compete for the same cache sets.
    const size_t skew = reinterpret_cast<std::uintptr_t>(mapping) / guard_bytes % 13 * 320;
    aim_registers(registers, lowest, lowest + usable_bytes - skew, entry);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  ~Context() {
    if (!mapping) return;
#ifdef CHOREO_ASAN
    __asan_unpoison_memory_region(bottom, size);
#endif
    munmap(mapping, guard_bytes + usable_bytes);
  }

  // Returns when another context switches back.
  CHOREO_INLINE void switch_to(Context& next, [[maybe_unused]] bool for_good = false) {
#ifdef CHOREO_ASAN
    next.came_from = this;
    __sanitizer_start_switch_fiber(for_good ? nullptr : &fake_stack, next.bottom, next.size);
#endif
    switch_registers(&registers, &next.registers);
    arrive();
  }

  CHOREO_INLINE void arrive() {
#ifdef CHOREO_ASAN
    __sanitizer_finish_switch_fiber(fake_stack, &came_from->bottom, &came_from->size);
#endif
  }

 private:
  static constexpr size_t guard_bytes = mebibyte / 4;
  static constexpr size_t usable_bytes = round_up(CHOREO_FIBER_STACK_BYTES, guard_bytes);

  Registers registers = {};
  char* mapping = nullptr;
  const void* bottom = nullptr;
  size_t size = 0;
#ifdef CHOREO_ASAN
  Context* came_from = nullptr;
  void* fake_stack = nullptr;
#endif
};

}  // namespace choreo::detail::co_impl
