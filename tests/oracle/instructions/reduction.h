// How atomics, redux and reducing copies combine two values.
#pragma once

#include "ptx/decoder.h"

namespace oracle {

enum class Reduction { add, min, max, bit_and, bit_or, bit_xor, increment, decrement, exchange };

Reduction take_reduction(Decoder& d);
u64 reduce(Reduction reduction, const Type& type, u64 old, u64 given);

}  // namespace oracle
