// Counts what a kernel's memory accesses would cost on a GPU, if ORACLE_TRAFFIC names a file.
#pragma once

#include <unordered_set>

#include "ptx/program.h"

namespace oracle {

class Traffic {
 public:
  static bool is_wanted();

  // One lane's part of the instruction that a warp is running.
  void note(int lane, Space space, u64 address, u32 bytes, bool writes);
  void finish(Mask lanes);
  // Appends a line of JSON to the file.
  void report(std::string_view kernel, u64 blocks, u64 threads) const;

 private:
  struct Access {
    int lane;
    u64 address;
    u32 bytes;
  };
  struct Direction {
    std::vector<Access> request;
    std::unordered_set<u64> touched;
    u64 sectors = 0;
  };

  Direction loads_, stores_;
  std::vector<Access> shared_request_;
  u64 shared_requests_ = 0, bank_conflicts_ = 0;
  u64 instructions_ = 0, lanes_ = 0, global_bytes_ = 0, wide_bytes_ = 0, local_bytes_ = 0;
};

}  // namespace oracle
