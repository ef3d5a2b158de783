// Takes the PTX that nvcc embeds in a program, and gives its variables memory.
#include "host/runtime.h"

namespace oracle {
namespace {

struct Registry {
  std::map<const void*, Kernel*> kernels;
  std::map<const void*, u64> symbols;
  int architecture = 0;
};

Registry& registry() {
  static Registry& made = *new Registry;  // nvcc's constructors run before those of this file.
  return made;
}

template <class Work>
auto or_end_process(Work work) {
  try {
    return work();
  } catch (const Fault& fault) {
    end_process(fault.message);
  }
}

// A fat binary is a header, then images that each have a header too.
std::string newest_ptx_in(const u8* binary) {
  constexpr u64 kMagic = 0xBA55ED50, kPtxKind = 1;
  if (read_bytes(binary, 4) != kMagic) fail("the program's device code is not a fat binary");
  const u8* image = binary + read_bytes(binary + 6, 2);
  const u8* const end = image + read_bytes(binary + 8, 8);
  std::string ptx;
  for (u64 newest = 0; image < end;) {
    const u8* const payload = image + read_bytes(image + 4, 4);
    const u64 bytes = read_bytes(image + 8, 8), architecture = read_bytes(image + 28, 4);
    if (read_bytes(image, 2) == kPtxKind && architecture >= newest) {
      newest = architecture;
      const char* const start = reinterpret_cast<const char*>(payload);
      ptx.assign(start, strnlen(start, bytes));
    }
    image = payload + bytes;
  }
  if (ptx.find(".address_size") == ptx.npos) fail("the program holds no uncompressed PTX");
  return ptx;
}

// nvcc writes a pointer in an array of bytes as 0xFF(p), 0xFF00(p) and so on.
u64 initial_value(const Module& module, const Type& type, const Operand& given) {
  if (given.kind == Operand::real) return type.code(as_f64(given.value));
  if (given.kind == Operand::integer && given.parts.empty()) return given.value;
  if (given.kind == Operand::integer)
    return initial_value(module, type, given.parts[0]) >> __builtin_ctzll(given.value);
  const auto found = module.addresses.find(given.word);
  if (found == module.addresses.end()) fail("unknown name `%s`", std::string(given.word).c_str());
  return found->second + given.value;
}

Module* load(std::string ptx) {
  Module& module = *new Module(std::move(ptx));
  registry().architecture = std::max(registry().architecture, module.architecture);
  for (size_t index = 0; index < module.functions.size(); ++index)
    module.addresses[module.functions[index].name] = kFunctionWindow + index;
  std::vector<std::pair<const Variable*, u8*>> globals;
  for (const auto& [name, variable] : module.variables) {
    if (variable.space != Space::global) continue;
    const auto kind = variable.is_managed ? Allocation::managed : Allocation::device;
    const Allocation* const made = device_memory().allocate(kind, variable.bytes);
    if (!made) fail("there is no room for `%s`", std::string(name).c_str());
    module.addresses[name] = made->address;
    globals.emplace_back(&variable, made->storage);
  }
  for (const auto& [variable, storage] : globals) {
    std::memset(storage, 0, variable->bytes);
    const int size = variable->type.bytes();
    for (size_t i = 0; i < variable->initial.size(); ++i)
      write_bytes(storage + i * size, size,
                  initial_value(module, variable->type, variable->initial[i]));
  }
  return &module;
}

Kernel* add_kernel(const Module& module, const char* name) {
  const Function* const function = module.function_named(name);
  if (!function || !function->is_kernel) return nullptr;
  Kernel* const kernel = new Kernel{module, *function};
  return registry().kernels[kernel] = kernel;
}

Module& module_of(void* handle) { return *static_cast<Module*>(handle); }

u64 add_symbol(void* handle, const void* host_variable, const char* name) {
  const HostCall call;
  const std::map<std::string_view, u64>& addresses = module_of(handle).addresses;
  const auto found = addresses.find(name);
  return registry().symbols[host_variable] = found == addresses.end() ? 0 : found->second;
}

}  // namespace

int device_architecture() { return registry().architecture / 10 == 8 ? 80 : 90; }

const Program& Kernel::program() {
  if (!decoded) decoded.reset(or_end_process([&] { return new Program(module, function); }));
  return *decoded;
}

Kernel* find_kernel(const void* key) {
  const auto found = registry().kernels.find(key);
  return found == registry().kernels.end() ? nullptr : found->second;
}

const Allocation* find_symbol(const void* host_variable) {
  const auto found = registry().symbols.find(host_variable);
  return found == registry().symbols.end() ? nullptr : device_memory().find(found->second);
}

}  // namespace oracle

using namespace oracle;

extern "C" {

void** __cudaRegisterFatBinary(void* given) {
  struct Wrapper {
    int magic, version;
    const u8* binary;
  };
  const HostCall call;
  const u8* const binary = static_cast<Wrapper*>(given)->binary;
  return reinterpret_cast<void**>(or_end_process([&] { return load(newest_ptx_in(binary)); }));
}

// A module is complete when it is registered, and lasts as long as the process.
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void** handle, const char* stub, char*, const char* name, int, uint3*,
                            uint3*, dim3*, dim3*, int*) {
  const HostCall call;
  registry().kernels[stub] = add_kernel(module_of(handle), name);
}

void __cudaRegisterVar(void** handle, char* variable, char*, const char* name, int, size_t, int,
                       int) {
  add_symbol(handle, variable, name);
}

void __cudaRegisterManagedVar(void** handle, void** pointer, char*, const char* name, int, size_t,
                              int, int) {
  *pointer = reinterpret_cast<void*>(add_symbol(handle, pointer, name));
  add_symbol(handle, *pointer, name);
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  const HostCall call;
  *kernel = reinterpret_cast<cudaKernel_t>(find_kernel(stub));
  return *kernel ? cudaSuccess : report(cudaErrorInvalidDeviceFunction);
}

// Only from PTX text.
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* ptx, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  const HostCall call;
  Module* const module = or_end_process([&] { return load(static_cast<const char*>(ptx)); });
  *library = reinterpret_cast<cudaLibrary_t>(module);
  return report(cudaSuccess);
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  const HostCall call;
  *kernel = reinterpret_cast<cudaKernel_t>(add_kernel(module_of(library), name));
  return report(*kernel ? cudaSuccess : cudaErrorSymbolNotFound);
}

}  // extern "C"
