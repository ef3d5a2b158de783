// The Choreo runtime for CUDA: choreo.h, and what generated kernels and their launches call.
#ifndef CHOREO_CUDA_H
#define CHOREO_CUDA_H

#include "choreo.h"
#include "choreo/hide_macros.h"

#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>

#include "choreo/device_atomics.cuh"
#include "choreo/device_copy.cuh"
#include "choreo/device_fill.cuh"
#include "choreo/device_reduce.cuh"
#include "choreo/heap.cuh"
#include "choreo/launch.cuh"
#include "choreo/mirror.cuh"

#ifdef __CUDACC__  // These are PTX throughout, or need all of the CUDA runtime.
#include "choreo/device_events.cuh"
#include "choreo/device_products.cuh"
#include "choreo/ordered_session.cuh"
#include "choreo/tensor_copy.cuh"
#include "choreo/vectors.cuh"
#endif

CHOREO_HIDDEN(CHOREO_POP)

#endif
