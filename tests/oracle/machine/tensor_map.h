// The 128 bytes of a CUtensorMap. The real layout is secret, so this one is the oracle's own.
#pragma once

#include "base.h"

namespace oracle {

struct TensorMap {
  static constexpr u64 kSignature = 0x70614D726F736E54;
  static constexpr int kMostDimensions = 5;

  u64 signature, base;
  u64 extent[kMostDimensions], stride_bytes[kMostDimensions];  // Dimension 0 is contiguous.
  u16 box[kMostDimensions];
  u8 step[kMostDimensions];
  u8 rank;
  u8 swizzle_bytes;  // 16 if there is none
  bool fills_with_nan;
  char element[6];  // the name of a PTX type
};
static_assert(sizeof(TensorMap) <= 128);

}  // namespace oracle
