// Generated code includes this: its maths, infinities and NaN need IEEE arithmetic.
#pragma once

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || \
    (defined(__GCC_IEC_559) && !__GCC_IEC_559 && !defined(__SOFTFP__))
#error "-ffast-math, -Ofast and their parts break Choreo kernels: add -fno-fast-math for this file"
#elif defined(__clang__) && !defined(__CUDACC__)
// No macro tells of the parts, but this pragma is refused under them.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma clang diagnostic ignored "-Wunknown-pragmas"
#pragma float_control(except, on, push)  // An error here: add -fno-fast-math for this file.
#pragma float_control(pop)
#pragma clang diagnostic pop
#endif
