// Copies that are not inlined: a walk over the outer dimensions, shared among threads when large.
#pragma once

#include "parallel.h"
#include "planes.h"

namespace choreo::detail::co_impl {

// From this size on, a copy is worth a fork.
constexpr s64 large_copy_bytes = 256 << 10;

using PlaneKernel = void (*)(const Plane&);

class CopyPlan {
 public:
  // Takes strides in elements. There is at least one dimension, and every size is positive.
  CHOREO_OUTLINE CopyPlan(void* to, const void* from, const co_dim* given, int given_rank,
                          s64 element)
      : dst(static_cast<char*>(to)), src(static_cast<const char*>(from)), bytes(element) {
    if (given_rank == 1) dims[rank++] = {1, 0, 0};
    for (int d = 0; d < given_rank; ++d) {
      dims[rank++] = {given[d].size, given[d].dst_stride * element, given[d].src_stride * element};
      bytes *= given[d].size;
    }
  }

  // Makes the outer dimension with this source stride the kernel's rows.
  CHOREO_OUTLINE void choose_rows(s64 src_stride) {
    for (int d = 0; d < rank - 2; ++d)
      if (dims[d].src_stride == src_stride && dims[d].size > 1) std::swap(dims[d], dims[d + 1]);
  }

  CHOREO_OUTLINE void run(PlaneKernel plane_kernel, bool part_of_stream = false) {
    kernel = plane_kernel;
    streaming = part_of_stream || bytes >= min_streamed_bytes;
    const s64 threads = bytes < large_copy_bytes ? 1 : free_threads();
    if (threads == 1)
      walk(dst, src, 0);
    else
      share(threads);
    if (streaming && !part_of_stream) co_stream_fence();
  }

 private:
  void share(s64 threads) const {
    int split = 0;
    for (int d = 1; d < rank && parts(split) < 4 * threads; ++d)
      if (parts(d) > parts(split)) split = d;
    // A streamed transpose wants long runs of the source, so it is cut across the columns.
    const bool transposed = streaming && dims[rank - 2].src_stride < dims[rank - 1].src_stride;
    if (transposed && split == rank - 2 && parts(rank - 1) >= 2 * threads) split = rank - 1;
    co_parallel(parts(split), double(bytes) / 4, [this, split](s64 begin, s64 end) {
      CopyPlan part = *this;
      co_dim& dim = part.dims[split];
      const s64 first = begin * grain(split);
      dim.size = lesser(end * grain(split), dim.size) - first;
      part.walk(dst + first * dim.dst_stride, src + first * dim.src_stride, 0);
    });
  }

  // Threads share a dimension in pieces that keep blocks and cache lines whole.
  s64 grain(int d) const {
    if (d < rank - 2) return 1;
    return streaming && d == rank - 1 ? greater(1024 / greater(dims[d].dst_stride, 1), 64) : 64;
  }
  s64 parts(int d) const { return (dims[d].size + grain(d) - 1) / grain(d); }

  CHOREO_OUTLINE void walk(char* to, const char* from, int d) const {
    if (d == rank - 2) return kernel({to, from, dims[d], dims[d + 1], streaming});
    for (s64 i = 0; i < dims[d].size; ++i)
      walk(to + i * dims[d].dst_stride, from + i * dims[d].src_stride, d + 1);
  }

  char* dst;
  const char* src;
  s64 bytes;
  int rank = 0;
  co_dim dims[2 * max_rank];  // A reshaped operand can have more dimensions than a buffer.
  PlaneKernel kernel = nullptr;
  bool streaming = false;
};

}  // namespace choreo::detail::co_impl
