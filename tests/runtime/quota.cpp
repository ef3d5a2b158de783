// CPU quotas are read from mock /proc and /sys trees, and limit only the default number of threads.
#include <filesystem>

#include "expect.h"

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

s64 quota_of(const std::string& groups, const Files& files) {
  std::string root = fs::temp_directory_path() / "choreo-quota-XXXXXX";
  EXPECT(mkdtemp(root.data()) != nullptr);
  const auto write = [](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
  };
  write(root + "/proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write(root + "/sys/fs/cgroup/" + name, text);
  const s64 cores = co_impl::read_quota(root);
  fs::remove_all(root);
  return cores;
}

int main() {
  const s64 none = co_impl::no_quota;
  EXPECT(quota_of("0::/\n", {{"cpu.max", "200000 100000\n"}}) == 2);
  EXPECT(quota_of("0::/\n", {{"cpu.max", "250000 100000\n"}}) == 3);
  EXPECT(quota_of("0::/\n", {{"cpu.max", "1000 100000\n"}}) == 1);
  EXPECT(quota_of("0::/\n", {{"cpu.max", "max 100000\n"}}) == none);
  EXPECT(quota_of("0::/pod/job\n", {{"pod/cpu.max", "400000 100000\n"},
                                    {"pod/job/cpu.max", "800000 100000\n"}}) == 4);

  const std::string v1 = "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n";
  for (const std::string folder : {"cpu,cpuacct/", "cpu/", "cpu/docker/1f/"}) {
    const std::string quota = folder + "cpu.cfs_quota_us", period = folder + "cpu.cfs_period_us";
    EXPECT(quota_of(v1, {{quota, "300000\n"}, {period, "50000\n"}}) == 6);
    EXPECT(quota_of(v1, {{quota, "-1\n"}, {period, "100000\n"}}) == none);
    EXPECT(quota_of(v1, {{period, "100000\n"}}) == none);
  }
  for (const char* groups : {"", "\n", "nonsense\n", "0:\n", "0::\n", "0::/"})
    EXPECT(quota_of(groups, {{"cpu.max", "1 0\n"}}) == none);

  EXPECT(co_impl::allowed_threads(64, 64, 4) == 4);
  EXPECT(co_impl::allowed_threads(64, 64, none) == 64);
  EXPECT(co_impl::allowed_threads(8, 64, 4) == 8);
  return verdict();
}
