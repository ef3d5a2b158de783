// Launches, with the checks that the driver makes, and questions about kernels.
#include "host/runtime.h"

namespace oracle {
namespace {

constexpr u64 kLargestCluster = 8;

struct Configuration {
  dim3 blocks, threads;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;  // of the `<<<>>>` being evaluated

Triple triple_of(dim3 size) { return {size.x, size.y, size.z}; }

Triple required(const Kernel& kernel, std::string_view directive, Triple otherwise) {
  const auto found = kernel.function.directives.find(directive);
  if (found == kernel.function.directives.end()) return otherwise;
  std::vector<u64> sides = found->second;
  sides.resize(3, 1);
  return {u32(sides[0]), u32(sides[1]), u32(sides[2])};
}

Triple cluster_of(const Kernel& kernel, const cudaLaunchConfig_t& config) {
  for (unsigned i = 0; i < config.numAttrs; ++i)
    if (const cudaLaunchAttribute& attribute = config.attrs[i];
        attribute.id == cudaLaunchAttributeClusterDimension)
      return {attribute.val.clusterDim.x, attribute.val.clusterDim.y, attribute.val.clusterDim.z};
  return required(kernel, ".reqnctapercluster", {});
}

int static_shared_bytes(Kernel& kernel) { return int(kernel.program().static_shared_bytes); }

int dynamic_shared_limit(Kernel& kernel) {
  return kernel.dynamic_shared_limit.value_or(kDefaultSharedBytes - static_shared_bytes(kernel));
}

int thread_limit(const Kernel& kernel) {
  const u64 bound = kernel.function.product_of(".maxntid");
  return bound ? int(bound) : kMostThreads;
}

cudaError_t check(Kernel& kernel, const Launch& launch, size_t shared_bytes) {
  const Triple blocks = launch.blocks, threads = launch.threads, cluster = launch.cluster;
  if (!blocks.volume() || blocks.x > INT32_MAX || blocks.y > 65535 || blocks.z > 65535 ||
      !threads.volume() || threads.volume() > kMostThreads || threads.z > 64)
    return cudaErrorInvalidConfiguration;
  if (threads.volume() > u64(thread_limit(kernel)) ||
      required(kernel, ".reqntid", threads).volume() != threads.volume() ||
      shared_bytes > size_t(dynamic_shared_limit(kernel)))
    return cudaErrorInvalidValue;
  if (!cluster.volume() || cluster.volume() > kLargestCluster || blocks.x % cluster.x ||
      blocks.y % cluster.y || blocks.z % cluster.z)
    return cudaErrorInvalidClusterSize;
  return cudaSuccess;
}

// Registers are not counted, as only ptxas knows them.
int blocks_per_multiprocessor(Kernel& kernel, u64 threads, size_t shared_bytes) {
  if (!threads || threads > u64(thread_limit(kernel))) return 0;
  if (shared_bytes > size_t(dynamic_shared_limit(kernel))) return 0;
  const u64 by_memory = (most_shared_bytes() + kSharedStart) /
                        (shared_bytes + static_shared_bytes(kernel) + kSharedStart);
  return int(std::min({by_memory, 2 * kMostThreads / round_up(threads, kLanes), u64(32)}));
}

}  // namespace
}  // namespace oracle

using namespace oracle;

extern "C" {

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  const HostCall call;
  if (const cudaError_t earlier = report(cudaSuccess)) return earlier;
  Kernel* const kernel = find_kernel(function);
  if (!kernel) return report(cudaErrorInvalidDeviceFunction);
  const Program& program = kernel->program();
  Launch launch{program,
                triple_of(config->gridDim),
                triple_of(config->blockDim),
                cluster_of(*kernel, *config),
                u32(config->dynamicSmemBytes),
                std::vector<u8>(program.parameter_bytes)};
  if (const cudaError_t refusal = check(*kernel, launch, config->dynamicSmemBytes))
    return report(refusal);
  for (const Slot slot : program.kernel().parameters)
    std::memcpy(&launch.parameters[slot.offset], *arguments++, slot.bytes);
  if (device_of(config->stream) != current_device()) return report(cudaErrorInvalidResourceHandle);
  count_call("launches");
  return submit(config->stream, [launch]() mutable {
    try {
      if (!report(cudaSuccess)) run_kernel(launch);
    } catch (const Trap& trap) {  // As on a GPU, a later call reports how the kernel ended.
      break_context(trap.is_assertion ? cudaErrorAssert : cudaErrorLaunchFailure);
    }
  });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const cudaLaunchConfig_t config{blocks, threads, shared_bytes, stream, nullptr, 0};
  return cudaLaunchKernelExC(&config, function, arguments);
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 blocks, dim3 threads, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes, stream);
}

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({blocks, threads, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* blocks, dim3* threads, size_t* shared_bytes,
                                       void* stream) {
  if (configurations.empty()) return report(cudaErrorMissingConfiguration);
  const Configuration last = configurations.back();
  configurations.pop_back();
  *blocks = last.blocks;
  *threads = last.threads;
  *shared_bytes = last.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = last.stream;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  const HostCall call;
  Kernel* const kernel = find_kernel(function);
  if (!kernel) return report(cudaErrorInvalidDeviceFunction);
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return report(cudaSuccess);
  if (value < 0 || value > most_shared_bytes() - static_shared_bytes(*kernel))
    return report(cudaErrorInvalidValue);
  kernel->dynamic_shared_limit = value;
  return report(cudaSuccess);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  const HostCall call;
  Kernel* const kernel = find_kernel(function);
  if (!kernel) return report(cudaErrorInvalidDeviceFunction);
  *attributes = {};
  attributes->sharedSizeBytes = static_shared_bytes(*kernel);
  attributes->maxDynamicSharedSizeBytes = dynamic_shared_limit(*kernel);
  attributes->maxThreadsPerBlock = thread_limit(*kernel);
  attributes->ptxVersion = attributes->binaryVersion = kernel->module.architecture;
  return report(cudaSuccess);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned) {
  const HostCall call;
  Kernel* const kernel = find_kernel(function);
  if (!kernel) return report(cudaErrorInvalidDeviceFunction);
  *blocks = blocks_per_multiprocessor(*kernel, threads, shared_bytes);
  return report(cudaSuccess);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads,
                                                                shared_bytes, 0);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* config) {
  const HostCall call;
  Kernel* const kernel = find_kernel(function);
  if (!kernel) return report(cudaErrorInvalidDeviceFunction);
  const int size = int(cluster_of(*kernel, *config).volume());
  if (!size) return report(cudaErrorInvalidClusterSize);
  *clusters = std::max(multiprocessors() / size, 1) *
              blocks_per_multiprocessor(*kernel, triple_of(config->blockDim).volume(),
                                        config->dynamicSmemBytes);
  return report(cudaSuccess);
}

}  // extern "C"
