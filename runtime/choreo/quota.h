// The processor time that a container may use. More threads than that would be throttled.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "base.h"

namespace choreo::detail::co_impl {

constexpr s64 no_quota = INT64_MAX;

// The start of a file, or nothing if it cannot be read.
CHOREO_COLD std::string file_text(const std::string& path) {
  char text[8192];
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (!file) return "";
  const size_t length = std::fread(text, 1, sizeof text, file);
  std::fclose(file);
  return std::string(text, length);
}

// The least quota of a control group and those above it, in cores and rounded up. A container
// mounts its own group as the root, so the folders below that may be missing.
CHOREO_COLD s64 group_quota(const std::string& mount, std::string group, bool is_v2) {
  for (s64 cores = no_quota;; group.erase(group.rfind('/'))) {
    const std::string folder = mount + group;
    const std::string text = is_v2 ? file_text(folder + "/cpu.max")
                                   : file_text(folder + "/cpu.cfs_quota_us") + " " +
                                         file_text(folder + "/cpu.cfs_period_us");
    char* rest;
    const s64 quota = std::strtoll(text.c_str(), &rest, 10), period = std::strtoll(rest, &rest, 10);
    if (quota > 0 && period > 0) cores = lesser(cores, (quota - 1) / period + 1);
    if (group.find('/') == std::string::npos) return cores;
  }
}

// `root` is where /proc and /sys are. A line of /proc/self/cgroup is `id:controllers:group`.
CHOREO_COLD s64 read_quota(const std::string& root) {
  const std::string lines = file_text(root + "/proc/self/cgroup"), mounts = root + "/sys/fs/cgroup";
  s64 cores = no_quota;
  for (size_t start = 0, end; (end = lines.find('\n', start)) != lines.npos; start = end + 1) {
    const size_t first = lines.find(':', start), second = lines.find(':', first + 1);
    if (first >= end || second >= end) continue;
    const std::string controllers = lines.substr(first + 1, second - first - 1);
    const std::string group = lines.substr(second + 1, end - second - 1);
    if (controllers.empty()) {
      cores = lesser(cores, group_quota(mounts, group, true));
    } else if (("," + controllers + ",").find(",cpu,") != lines.npos) {
      cores = lesser(cores, group_quota(mounts + "/cpu", group, false));
      cores = lesser(cores, group_quota(mounts + "/" + controllers, group, false));
    }
  }
  return cores;
}

}  // namespace choreo::detail::co_impl
