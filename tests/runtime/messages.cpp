// Prints through every channel, then fails in the way that the argument names.
#include "expect.h"

int main(int, char** argv) {
  const std::string mode = argv[1];
  if (mode == "unsynced") std::ios::sync_with_stdio(false);
  std::cout << "before ";
  co_print("%s\0|", true, " ", false, " ", u8(200), " ", s8(-3), " ", UINT64_MAX, " ", INT64_MIN,
           " ", 1.5f, " ", f16(0.25), " ", -2.0, " ");
  co_print();
  std::cout << "after\n";
  co_parallel(200, 1e9, [](s64 begin, s64 end) {
    for (s64 i = begin; i < end; ++i) {
      static co_once once;
      co_warn(once, "f.co:3:4", "chunk-remainder", 2, " elements");
      co_print("line ", i, "\n");
    }
  });
  choreo_assert(mode != "assert", "as " + mode, "host.cpp", 9);
  co_fail("f.co:5:6", "out-of-bounds", "index ", 7, " of ", 2.5);
}
