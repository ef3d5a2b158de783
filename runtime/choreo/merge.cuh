// Storing many scattered changes in device memory, without a copy for each.
#pragma once

#include "device_memory.cuh"

namespace choreo::detail::co_impl {

constexpr int merging_threads = 256;

template <class Byte>
__global__ void merge_kernel(Byte* place, const Byte* now, const Byte* before, size_t bytes) {
  const size_t at = size_t(blockIdx.x) * merging_threads + threadIdx.x;
  if (at < bytes && now[at] != before[at]) place[at] = now[at];
}

// A template, so that only the programs that need the kernel compile it.
template <class Byte>
void merge_on_device(Byte* place, const Byte* now, const Byte* before, size_t bytes,
                     const char* where) {
  const size_t most = lesser(bytes, size_t(16) << 20);
  const DeviceMemory staging = allocate_on_device(2 * most, where);
  Byte *new_part = staging.get(), *old_part = new_part + most;
  for (size_t done = 0; done < bytes; done += most) {
    size_t part = lesser(most, bytes - done);
    Byte* target = place + done;
    upload(new_part, now + done, part, where);
    upload(old_part, before + done, part, where);
    void* arguments[] = {&target, &new_part, &old_part, &part};
    const dim3 blocks(unsigned((part + merging_threads - 1) / merging_threads));
    require_success(
        cudaLaunchKernel(merge_kernel<Byte>, blocks, dim3(merging_threads), arguments, 0, nullptr),
        where, "copy to the device");
  }
  require_success(cudaStreamSynchronize(nullptr), where, "copy to the device");
}

}  // namespace choreo::detail::co_impl
