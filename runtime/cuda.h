// CUDA's header of this name if the include path has one, and otherwise the CPU's stand-in.
#if __has_include_next(<cuda.h>) && !defined(CHOREO_CUDA_STAND_IN)
#include_next <cuda.h>
#else
#include <cuda_runtime.h>
#endif
