// The Choreo runtime: the host API in `choreo`, and what generated code calls in `choreo::detail`.
#ifndef CHOREO_H
#define CHOREO_H

#include "choreo/hide_macros.h"
#include "choreo/library.h"

#ifdef CHOREO_FREESTANDING

#include "choreo/atomics.h"
#include "choreo/overlap.h"
#include "choreo/spanned.h"

#else

// Programs use these without including them.
#include <algorithm>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

// A copy inlines a path for every size, and g++ warns about those that a small array cannot take.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wrestrict"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#if __GNUC__ >= 11
#pragma GCC diagnostic ignored "-Wstringop-overread"
#endif
#endif

#include "choreo/atomics.h"
#include "choreo/copy.h"
#include "choreo/everyday_names.h"
#include "choreo/fill.h"
#include "choreo/maths.h"
#include "choreo/narrow_operators.h"
#include "choreo/overlap.h"
#include "choreo/parallel.h"
#include "choreo/report.h"
#include "choreo/scratch.h"
#include "choreo/slots.h"
#include "choreo/spanned.h"
#include "choreo/status.h"
#include "choreo/verify.h"

#ifndef __CUDACC__
#include "choreo/contraction.h"
#include "choreo/events.h"
#include "choreo/lanes.h"
#include "choreo/product.h"
#include "choreo/teams.h"
#endif

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

#endif

CHOREO_HIDDEN(CHOREO_POP)

#define __cok__ namespace choreo

#ifndef __CUDACC__
#ifndef __device__
#define __device__
#endif
#ifndef __host__
#define __host__
#endif
#endif
#ifndef __co_device__
#define __co_device__ __device__
#endif
#ifndef __co_host__
#define __co_host__ __host__
#endif
#ifndef __co_any__
#define __co_any__ __host__ __device__
#endif

#endif
