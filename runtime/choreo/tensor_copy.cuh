// Bulk tensor copies (TMA), and the tensor maps that describe their global side.
#pragma once

#include <cuda.h>

#include "cluster.cuh"
#include "device_memory.cuh"
#include "tiled.cuh"

namespace choreo::detail {

using co_tensor_map = CUtensorMap;

// One dimension of a tensor and of the box that an instruction moves. Strides count elements.
struct co_box_axis {
  s64 extent, stride, box;
};

namespace co_impl {

// Through the runtime, so that programs need not link the driver.
inline auto tensor_map_encoder(const char* where) {
  void* function = nullptr;
  const char* const name = "cuTensorMapEncodeTiled";
#if CUDART_VERSION >= 12050
  const cudaError_t status = cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  require_success(status, where, "find the driver's tensor maps");
  if (!function) co_fail(where, "cuda", "this driver has no tensor maps");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

}  // namespace co_impl

// The axes go from the outermost in. A map is made for each launch, so it is never stale.
template <int Width, class T, class... Axes>
co_tensor_map co_map_tensor(const char* where, T* data, Axes... given) {
  constexpr int rank = sizeof...(given);
  const co_box_axis axes[] = {given...};
  cuuint64_t extents[rank], strides[rank];
  cuuint32_t box[rank], steps[rank];
  co_tensor_map map = {};
  for (int d = 0; d < rank; ++d) {
    const co_box_axis& axis = axes[rank - 1 - d];
    extents[d] = cuuint64_t(axis.extent);
    strides[d] = cuuint64_t(axis.stride) * sizeof(T);
    box[d] = cuuint32_t(axis.box);
    steps[d] = 1;
    // A check stops every copy that would use such a map, but the kernel may never get to one.
    if (axis.extent < 1 || (d && strides[d] % 16)) return map;
  }
  if (reinterpret_cast<std::uintptr_t>(data) % 16)
    co_fail(where, "tma-box", "a `tma` needs a buffer whose address is a multiple of 16 bytes");
  constexpr auto element = sizeof(T) == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                           : sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                           : sizeof(T) == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                            : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  constexpr auto swizzle = Width == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                           : Width == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                           : Width == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                         : CU_TENSOR_MAP_SWIZZLE_NONE;
  static const auto encode = co_impl::tensor_map_encoder(where);
  const CUresult status =
      encode(&map, element, rank, data, extents, strides + 1, box, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    co_fail(where, "cuda", "the driver refuses this copy's tensor map, with error ", int(status));
  return map;
}

namespace co_impl {

// `at` goes from the outermost dimension in, and the instructions the other way.
#define CHOREO_FOR_EACH_RANK(ISSUE)                                                \
  ISSUE(1, "%3", "r"(column))                                                      \
  ISSUE(2, "%3, %4", "r"(column), "r"(at[0]))                                      \
  ISSUE(3, "%3, %4, %5", "r"(column), "r"(at[1]), "r"(at[0]))                      \
  ISSUE(4, "%3, %4, %5, %6", "r"(column), "r"(at[2]), "r"(at[1]), "r"(at[0]))      \
  ISSUE(5, "%3, %4, %5, %6, %7", "r"(column), "r"(at[3]), "r"(at[2]), "r"(at[1]), "r"(at[0]))

// Both name the block's own memory here. Toolkits before 12.8 know only the second.
#if __CUDA_ARCH__ >= 1000
#define CHOREO_TILE_SPACE "shared::cta"
#else
#define CHOREO_TILE_SPACE "shared::cluster"
#endif

enum class Move { store, load, multicast };

template <Move How, int Rank>
CHOREO_DEVICE void move_box(const co_tensor_map* map, u32 tile, u32 mbarrier, const int (&at)[Rank],
                            int column) {
#define CHOREO_ISSUE(RANK, AT, ...)                                                               \
  if constexpr (Rank == RANK && How == Move::multicast)                                           \
    asm volatile("{ .reg .b32 size; .reg .b16 all; mov.u32 size, %%cluster_nctarank;"             \
                 " shl.b32 size, 1, size; sub.u32 size, size, 1; cvt.u16.u32 all, size;"          \
                 " cp.async.bulk.tensor." #RANK "d.shared::cluster.global"                        \
                 ".mbarrier::complete_tx::bytes.multicast::cluster"                               \
                 " [%0], [%1, {" AT "}], [%2], all; }" ::"r"(tile), "l"(map), "r"(mbarrier),      \
                 __VA_ARGS__ : "memory");                                                         \
  else if constexpr (Rank == RANK && How == Move::load)                                           \
    asm volatile("cp.async.bulk.tensor." #RANK "d." CHOREO_TILE_SPACE                           \
                 ".global.mbarrier::complete_tx::bytes"                                           \
                 " [%0], [%1, {" AT "}], [%2];" ::"r"(tile), "l"(map), "r"(mbarrier), __VA_ARGS__ \
                 : "memory");                                                                     \
  else if constexpr (Rank == RANK)                                                                \
    asm volatile("cp.async.bulk.tensor." #RANK "d.global.shared::cta.bulk_group [%1, {" AT "}], [%0];" \
                 ::"r"(tile), "l"(map), "r"(mbarrier), __VA_ARGS__ : "memory");
  CHOREO_FOR_EACH_RANK(CHOREO_ISSUE)
#undef CHOREO_ISSUE
}

#undef CHOREO_FOR_EACH_RANK
#undef CHOREO_TILE_SPACE

// One box for each panel of the tile.
template <Move How, int Panels, class Tile, class... Coordinates>
CHOREO_DEVICE void move_tile(const co_tensor_map& map, Tile tile, u32 mbarrier, Coordinates... origin) {
  const int at[] = {int(origin)...};
  constexpr int columns = Tile::co_width / sizeof(Pointee<Tile>);
  CHOREO_DEVICE_UNROLL()
  for (int panel = 0; panel < Panels; ++panel)
    move_box<How>(&map, unswizzled_address(tile) + panel * Tile::co_panel_bytes, mbarrier, at,
                    at[sizeof...(origin) - 1] + panel * columns);
}

}  // namespace co_impl

template <int Panels, class Tile, class... Coordinates>
CHOREO_DEVICE void co_tensor_load(const co_tensor_map& map, Tile tile, u32 mbarrier,
                                  Coordinates... origin) {
  co_impl::move_tile<co_impl::Move::load, Panels>(map, tile, mbarrier, origin...);
}

// The tile and the mbarrier are at the same place in each block of the cluster.
template <int Panels, u32 Sender, class Tile, class... Coordinates>
CHOREO_DEVICE void co_tensor_multicast(const co_tensor_map& map, Tile tile, u32 mbarrier,
                                       Coordinates... origin) {
  using namespace co_impl;
  if (cluster_size() == 1)
    move_tile<Move::load, Panels>(map, tile, mbarrier, origin...);
  else if (cluster_rank() == Sender)
    move_tile<Move::multicast, Panels>(map, tile, mbarrier, origin...);
}

template <int Panels, class Tile, class... Coordinates>
CHOREO_DEVICE void co_tensor_store(const co_tensor_map& map, Tile tile, Coordinates... origin) {
  co_impl::move_tile<co_impl::Move::store, Panels>(map, tile, 0, origin...);
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Until this thread's stores are complete, or have only read their tiles.
template <bool OnlyRead>
CHOREO_DEVICE void co_finish_stores() {
  if constexpr (OnlyRead)
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  else
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

}  // namespace choreo::detail
