// The limit for kernels that stream: the C library's memcpy, an equal share on every thread.
#include <omp.h>

#include <cstring>

extern "C" __attribute__((visibility("default"))) void threaded_memcpy(char* to, const char* from, size_t bytes) {
#pragma omp parallel
  {
    size_t count = omp_get_num_threads(), index = omp_get_thread_num();
    size_t start = bytes / count * index, end = index + 1 == count ? bytes : start + bytes / count;
    std::memcpy(to + start, from + start, end - start);
  }
}
