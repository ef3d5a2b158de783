// How much dynamic shared memory a kernel can have on the current device.
#pragma once

#include <map>

#include "device_memory.cuh"

namespace choreo::detail::co_impl {

// Both leave out what the kernel's callees declare `__shared__`.
struct SharedLimit {
  s64 unasked, most;
};

template <class Kernel>
SharedLimit shared_limit_of(Kernel* kernel, const char* where) {
  static thread_local std::map<std::pair<Kernel*, int>, SharedLimit> known;
  const std::pair<Kernel*, int> key = {kernel, current_device(where)};
  if (const auto found = known.find(key); found != known.end()) return found->second;
  int most = 0;
  require_success(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, key.second),
                  where, "inspect the device");
  cudaFuncAttributes attributes;
  require_success(cudaFuncGetAttributes(&attributes, kernel), where, "inspect the kernel");
  const s64 taken = s64(attributes.sharedSizeBytes);
  return known[key] = {48 * 1024 - taken, most - taken};
}

// The allowance belongs to the kernel and not to a launch, so all host threads ask for the most.
template <class Kernel>
void reserve_shared(Kernel* kernel, s64 bytes, SharedLimit limit, const char* where) {
  if (bytes > limit.most)
    co_fail(where, "cuda", "this kernel needs ", bytes,
            " bytes of shared memory, and the device has ", limit.most, " for it");
  if (bytes > limit.unasked)
    require_success(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(limit.most)),
        where, "reserve shared memory");
}

}  // namespace choreo::detail::co_impl
