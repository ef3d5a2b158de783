// Runs kernels on the CPU in the least forgiving way that CUDA allows.
//
// Each thread of a block is a fiber. It runs undisturbed until it meets a barrier or an atomic, and
// the order of the threads changes at every barrier, so a missing barrier shows as wrong numbers.
// Device memory is poisoned for AddressSanitizer while the host runs, and starts as garbage.
// Build this file without sanitizers, and link it with a program that has them.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include "cuda_pipeline_primitives.h"
#include "cuda_runtime.h"

dim3 threadIdx, blockIdx, blockDim;
emulator::Record emulator::record;

constexpr size_t most_shared = 227 << 10, default_shared = 48 << 10, stack_bytes = 256 << 10;
constexpr size_t device_bytes = size_t(4) << 30;
constexpr int garbage = 0xdb;

namespace choreo::detail {
alignas(128) std::uint8_t co_shared_memory[most_shared];
}
using choreo::detail::co_shared_memory;
using emulator::fail;
using emulator::record;

namespace {

struct Allocation {
  size_t bytes;
  cudaMemoryType type;
  int device;
};
int current_device;
std::map<const char*, Allocation> allocations;
std::map<std::pair<const void*, int>, size_t> allowed_shared;

const Allocation* allocation_of(const void* address, size_t bytes) {
  const char* const start = static_cast<const char*>(address);
  auto found = allocations.upper_bound(start);
  if (found == allocations.begin()) return nullptr;
  --found;
  return start + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

// Opens device memory for as long as it lives.
struct DeviceAccess {
  DeviceAccess() { each(__asan_unpoison_memory_region); }
  ~DeviceAccess() { each(__asan_poison_memory_region); }
  static void each(void (*mark)(const volatile void*, size_t)) {
    for (const auto& [start, allocation] : allocations)
      if (allocation.type == cudaMemoryTypeDevice) mark(start, allocation.bytes);
  }
};

bool is_made_to_fail() { return record.calls_until_failure && --record.calls_until_failure == 0; }

struct Copy {
  void* dst;
  const void* src;
  size_t bytes;
};

enum State { ready, at_block_barrier, at_warp_barrier, finished };

// swapcontext makes a system call and upsets AddressSanitizer, so it only starts a fiber.
struct Context {
  void* registers[5];
  const void* stack;
  size_t stack_size;
};

struct Thread {
  Context context;
  State state;
  int vote;
  std::deque<std::vector<Copy>> groups;  // The last is not committed yet.
};

Thread threads[1024];
Context scheduler;
std::minstd_rand shuffler;
struct {
  const void* kernel;
  void (*run)(const void*, void**);
  void** arguments;
  size_t shared_bytes;
} launched;

bool is_shared(const void* address, size_t bytes) {
  const auto offset = std::uintptr_t(address) - std::uintptr_t(co_shared_memory);
  return offset < launched.shared_bytes && offset + bytes <= launched.shared_bytes;
}

[[noreturn]] __attribute__((noinline)) void jump(Context& to) {
  __builtin_longjmp(to.registers, 1);
}

__attribute__((noinline)) void switch_to(Context& to, Context& from) {
  void* fake_stack;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_size);
  if (!__builtin_setjmp(from.registers)) jump(to);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

int wait_in(State state, int vote) {
  Thread& self = threads[threadIdx.x];
  self.state = state, self.vote = vote;
  switch_to(scheduler, self.context);
  return self.vote;
}

void run_fiber() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_size);
  for (;;) {
    wait_in(finished, 0);
    launched.run(launched.kernel, launched.arguments);
  }
}

__attribute__((noinline)) void start_fiber(unsigned rank) {
  void* const stack = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) fail("no memory for a thread's stack");
  threads[rank].context.stack = stack, threads[rank].context.stack_size = stack_bytes;
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = stack, start.uc_stack.ss_size = stack_bytes;
  makecontext(&start, run_fiber, 0);
  threadIdx.x = rank;
  static void* fake_stack;
  __sanitizer_start_switch_fiber(&fake_stack, stack, stack_bytes);
  if (!__builtin_setjmp(scheduler.registers)) setcontext(&start);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

// Opens the barrier if all of the threads wait at it. A block counts its votes, a warp has a mask.
bool release(Thread* first, Thread* end, State barrier) {
  unsigned votes = 0;
  for (Thread* thread = first; thread != end; ++thread) {
    if (thread->state != barrier) return false;
    votes += unsigned(!!thread->vote) << (barrier == at_warp_barrier ? thread - first : 0);
  }
  for (Thread* thread = first; thread != end; ++thread) thread->state = ready, thread->vote = votes;
  return true;
}

// Forwards, backwards or shuffled.
void reorder(std::vector<unsigned>& order) {
  const unsigned choice = shuffler() % 3;
  std::iota(order.begin(), order.end(), 0);
  if (choice == 1) std::reverse(order.begin(), order.end());
  if (choice == 2) std::shuffle(order.begin(), order.end(), shuffler);
}

void run_block(unsigned size) {
  std::memset(co_shared_memory, garbage, launched.shared_bytes);
  for (unsigned rank = 0; rank < size; ++rank) {
    if (!threads[rank].context.stack) start_fiber(rank);
    threads[rank].state = ready;
    threads[rank].groups.assign(1, {});
  }
  std::vector<unsigned> warps((size + 31) / 32), lanes(32);
  const auto are_all = [size](auto is_so) { return std::all_of(threads, threads + size, is_so); };
  while (!are_all([](const Thread& thread) { return thread.state == finished; })) {
    reorder(warps);
    for (const unsigned warp : warps) {
      Thread* const first = threads + 32 * warp;
      do {  // A warp runs as far ahead of the others as it can.
        reorder(lanes);
        for (const unsigned lane : lanes)
          if (32 * warp + lane < size && first[lane].state == ready) {
            threadIdx.x = 32 * warp + lane;
            switch_to(first[lane].context, scheduler);
          }
      } while (release(first, std::min(first + 32, threads + size), at_warp_barrier));
    }
    if (!release(threads, threads + size, at_block_barrier) &&
        are_all([](const Thread& thread) { return thread.state != ready; }) &&
        !are_all([](const Thread& thread) { return thread.state == finished; }))
      fail("only some threads reach a barrier");
  }
}

cudaError_t allocate(void** memory, size_t bytes, bool is_managed) {
  if (is_made_to_fail() || bytes > device_bytes) return cudaErrorMemoryAllocation;
  if (is_managed) {
    *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  } else {
    if (posix_memalign(memory, 256, bytes)) return cudaErrorMemoryAllocation;
    __asan_poison_memory_region(std::memset(*memory, garbage, bytes), bytes);
  }
  allocations[static_cast<char*>(*memory)] = {
      bytes, is_managed ? cudaMemoryTypeManaged : cudaMemoryTypeDevice, current_device};
  ++record.live_allocations, ++record.allocations;
  return cudaSuccess;
}

}  // namespace

void emulator::fail(const char* fault) {
  std::fprintf(stderr, "emulator: %s (block %u, thread %u)\n", fault, blockIdx.x, threadIdx.x);
  std::abort();
}

void emulator::require_on_device(const void* address) {
  if (!address) return;
  const Allocation* const allocation = allocation_of(address, 0);
  if (!allocation) fail("a kernel is given a pointer to host memory");
  if (allocation->type == cudaMemoryTypeDevice && allocation->device != current_device)
    fail("a kernel is given a pointer to another device");
}

void emulator::prepare_atomic(const void* place) {
  if (!is_shared(place, 1) && !allocation_of(place, 1)) fail("an atomic is on local memory");
  wait_in(ready, 0);
}

cudaError_t emulator::allow_shared(const void* kernel, int bytes) {
  if (is_made_to_fail() || bytes > record.shared_bytes[current_device]) return cudaErrorInvalidValue;
  allowed_shared[{kernel, current_device}] = bytes;
  return cudaSuccess;
}

cudaError_t emulator::launch(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes,
                             void (*run)(const void*, void**), void** arguments) {
  if (is_made_to_fail() || !grid.x || grid.x >> 31 || !block.x || block.x > 1024 ||
      shared_bytes > std::max(default_shared, allowed_shared[{kernel, current_device}]))
    return cudaErrorInvalidValue;
  blockDim = block;
  launched = {kernel, run, arguments, shared_bytes};
  const DeviceAccess access;
  __asan_unpoison_memory_region(co_shared_memory, shared_bytes);
  __asan_poison_memory_region(co_shared_memory + shared_bytes, most_shared - shared_bytes);
  std::vector<unsigned> blocks(grid.x);
  reorder(blocks);
  for (const unsigned number : blocks) {
    blockIdx.x = number;
    run_block(block.x);
  }
  return cudaSuccess;
}

int __syncthreads_count(int value) { return wait_in(at_block_barrier, value); }
unsigned __ballot_sync(unsigned, int value) { return wait_in(at_warp_barrier, value); }

void __pipeline_memcpy_async(void* shared, const void* global, size_t bytes) {
  if (!is_shared(shared, bytes)) fail("cp.async does not write shared memory");
  if (!allocation_of(global, bytes)) fail("cp.async does not read global memory");
  if ((bytes != 4 && bytes != 8 && bytes != 16) ||
      (std::uintptr_t(shared) | std::uintptr_t(global)) % bytes)
    fail("cp.async is misaligned");
  std::memset(shared, garbage, bytes);
  threads[threadIdx.x].groups.back().push_back({shared, global, bytes});
  record.async_bytes += bytes;
}

void __pipeline_commit() { threads[threadIdx.x].groups.emplace_back(); }

void __pipeline_wait_prior(size_t pending) {
  auto& groups = threads[threadIdx.x].groups;
  for (; groups.size() - 1 > pending; groups.pop_front())
    for (const Copy& copy : groups.front()) std::memcpy(copy.dst, copy.src, copy.bytes);
}

cudaError_t cudaMalloc(void** memory, size_t bytes) { return allocate(memory, bytes, false); }
cudaError_t cudaMallocManaged(void** memory, size_t bytes) { return allocate(memory, bytes, true); }

cudaError_t cudaFree(void* memory) {
  const auto found = allocations.find(static_cast<char*>(memory));
  if (found == allocations.end()) fail("cudaFree is given no allocation");
  const bool is_managed = found->second.type == cudaMemoryTypeManaged;
  is_managed ? void(munmap(memory, found->second.bytes)) : std::free(memory);
  allocations.erase(found);
  --record.live_allocations;
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t bytes, cudaMemcpyKind kind) {
  const bool uploads = kind == cudaMemcpyHostToDevice, downloads = kind == cudaMemcpyDeviceToHost;
  if (is_made_to_fail()) return cudaErrorInvalidValue;
  if (!allocation_of(dst, bytes) != downloads || !allocation_of(src, bytes) != uploads)
    fail("a side of a cudaMemcpy is not where its kind says");
  const DeviceAccess access;
  std::memcpy(dst, src, bytes);
  record.uploaded_bytes += uploads * bytes, record.downloaded_bytes += downloads * bytes;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* address) {
  const Allocation* const allocation = allocation_of(address, 1);
  *found = {};
  if (allocation) {
    const bool is_far = allocation->type == cudaMemoryTypeDevice && allocation->device != current_device;
    *found = {allocation->type, allocation->device, is_far ? nullptr : const_cast<void*>(address)};
  }
  return is_made_to_fail() ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t cudaHostRegister(void* memory, size_t bytes, unsigned) {
  if (!record.can_pin) return cudaErrorMemoryAllocation;
  allocations[static_cast<char*>(memory)] = {bytes, cudaMemoryTypeHost, current_device};
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* memory) {
  return allocations.erase(static_cast<char*>(memory)) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGetDevice(int* device) { return *device = current_device, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return current_device = device, cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  *value = attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin ? record.shared_bytes[device] : 1;
  return is_made_to_fail() ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t cudaDeviceReset() {
  if (record.live_allocations) fail("a reset with device memory in use");
  allocations.clear(), allowed_shared.clear();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) {
  ++record.synchronizations;
  return is_made_to_fail() ? cudaErrorLaunchFailure : cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorMemoryAllocation ? "out of memory" : "an emulated failure";
}
