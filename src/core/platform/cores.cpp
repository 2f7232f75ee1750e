#include "core/platform/cores.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>

namespace treadle::platform {
namespace {

// Hardware threads of one core count once: they share the units that the kernels saturate.
int cores_in_affinity() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      std::string siblings = std::to_string(cpu);
      std::ifstream(
          fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
          siblings;
      cores.insert(siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

// This process's version 2 cgroup, relative to the root of the hierarchy.
std::filesystem::path own_cgroup() {
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("0::/")) return line.substr(4);
  }
  return {};
}

}  // namespace

std::optional<int> cgroup_core_limit(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

int usable_cores() {
  static const int count = [] {
    int cores = cores_in_affinity();
    const auto limit_by = [&](const std::filesystem::path& folder) {
      cores = std::min(cores, cgroup_core_limit(folder).value_or(cores));
    };
    std::filesystem::path folder = "/sys/fs/cgroup";
    limit_by(folder);
    limit_by(folder / "cpu");
    for (const auto& part : own_cgroup()) limit_by(folder /= part);
    return std::max(cores, 1);
  }();
  return count;
}

}  // namespace treadle::platform
