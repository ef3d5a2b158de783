// The parts of the standard library that kernels need everywhere.
#pragma once

// Without an operating system or exceptions, the runtime keeps to what firmware can have.
#if !defined(CHOREO_FREESTANDING) && !defined(__CUDACC__) && \
    (!__STDC_HOSTED__ || !defined(__cpp_exceptions) || !(defined(__unix__) || defined(__APPLE__)))
#define CHOREO_FREESTANDING 1
#endif

#ifdef CHOREO_FREESTANDING
#include "freestanding/library.h"
#else
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>
#endif
