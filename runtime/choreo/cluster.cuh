// Blocks that are launched together, and can reach each other's shared memory. Only for sm_90.
#pragma once

#include "team.cuh"

namespace choreo::detail {

namespace co_impl {

CHOREO_DEVICE u32 cluster_size() {
  u32 size;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  return size;
}

CHOREO_DEVICE u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// The same place in the shared memory of the block of that rank.
CHOREO_DEVICE u32 in_block(u32 address, u32 rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

}  // namespace co_impl

// It also shows the neighbours the mbarriers that this block has initialised.
CHOREO_DEVICE void co_cluster_sync(s64 blocks) {
  if (blocks > 1)
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;"
                 ::: "memory");
}

}  // namespace choreo::detail
