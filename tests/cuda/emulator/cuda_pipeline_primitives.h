// cp.async, for the stand-in: a copy lands only when its thread waits for its group.
#pragma once

#include <cstddef>

void __pipeline_memcpy_async(void* shared, const void* global, size_t bytes);
void __pipeline_commit();
void __pipeline_wait_prior(size_t groups);
