#include "machine/traffic.h"

#include <cstdio>
#include <cstdlib>

namespace oracle {
namespace {

constexpr u32 kSectorBytes = 32, kWidestAccess = 16, kBanks = 32, kBankBytes = 4;

const char* file_name() {
  static const char* const name = std::getenv("ORACLE_TRAFFIC");
  return name;
}

void keep_distinct(std::vector<u64>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

bool Traffic::is_wanted() { return file_name(); }

void Traffic::note(int lane, Space space, u64 address, u32 bytes, bool writes) {
  if (space == Space::parameter) return;
  if (space == Space::local) {
    local_bytes_ += bytes;
  } else if (space == Space::shared) {
    shared_request_.push_back({lane, address, bytes});
  } else {
    (writes ? stores_ : loads_).request.push_back({lane, address, bytes});
    global_bytes_ += bytes;
    wide_bytes_ += bytes >= kWidestAccess ? bytes : 0;
  }
}

void Traffic::finish(Mask lanes) {
  ++instructions_;
  lanes_ += __builtin_popcount(lanes);
  for (Direction* const direction : {&loads_, &stores_}) {
    std::vector<u64> sectors;
    for (const Access& access : direction->request)
      for (u64 at = access.address; at < access.address + access.bytes; at += kSectorBytes)
        sectors.push_back(at / kSectorBytes);
    keep_distinct(sectors);
    direction->sectors += sectors.size();
    direction->touched.insert(sectors.begin(), sectors.end());
    direction->request.clear();
  }
  if (shared_request_.empty()) return;

  // The banks serve 128 bytes at a time, so wide accesses go by half or quarter warps. Lanes that
  // want one word get it together. Each further word of a bank is a conflict.
  const int together = kBanks * kBankBytes / std::max(shared_request_[0].bytes, kBankBytes);
  ++shared_requests_;
  for (int first = 0; first < kLanes; first += together) {
    std::vector<u64> words;
    for (const Access& access : shared_request_)
      if (access.lane / together == first / together)
        for (u32 at = 0; at < access.bytes; at += kBankBytes)
          words.push_back((access.address + at) / kBankBytes);
    keep_distinct(words);
    int in_bank[kBanks] = {}, most = 1;
    for (const u64 word : words) most = std::max(most, ++in_bank[word % kBanks]);
    bank_conflicts_ += most - 1;
  }
  shared_request_.clear();
}

void Traffic::report(std::string_view kernel, u64 blocks, u64 threads) const {
  const std::pair<const char*, u64> counts[] = {
      {"blocks", blocks},
      {"threads", threads},
      {"instructions", instructions_},
      {"lane_instructions", lanes_},
      {"sectors", loads_.sectors + stores_.sectors},
      {"least_sectors", loads_.touched.size() + stores_.touched.size()},
      {"global_bytes", global_bytes_},
      {"wide_bytes", wide_bytes_},
      {"local_bytes", local_bytes_},
      {"shared_requests", shared_requests_},
      {"bank_conflicts", bank_conflicts_},
  };
  std::string line = text("{\"kernel\": \"%.*s\"", int(kernel.size()), kernel.data());
  for (const auto& [name, count] : counts) line += text(", \"%s\": %lu", name, count);
  FILE* const file = std::fopen(file_name(), "a");
  if (!file) fail("cannot write %s", file_name());
  std::fprintf(file, "%s}\n", line.c_str());
  std::fclose(file);
}

}  // namespace oracle
