// What the test programs share. Each prints its failed expectations, then "ok" if there were none.
#pragma once

#include "choreo.h"

using namespace choreo;
using namespace choreo::detail;

inline int failures = 0;

inline void record(bool passed, const char* text, int line) {
  if (!passed && __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED) < 20)
    std::printf("line %d: %s\n", line, text);
}
#define EXPECT(...) record((__VA_ARGS__), #__VA_ARGS__, __LINE__)

// The text of the exception that `action` throws.
template <class Exception, class Action>
std::string thrown(Action action) {
  try {
    action();
  } catch (const Exception& exception) {
    return exception.what();
  }
  return "";
}

inline s64 between(s64 low, s64 high) {
  static std::mt19937 generator(1);
  return low + s64(generator() % u64(high - low + 1));
}

inline int verdict() {
  if (failures == 0) std::puts("ok");
  return failures != 0;
}
