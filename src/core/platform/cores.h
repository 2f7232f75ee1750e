#pragma once

#include <filesystem>
#include <optional>

namespace treadle::platform {

// The physical cores that this process may use, given its affinity and its cgroup's CPU quota.
int usable_cores();

// The CPU quota in cores, rounded up, that a cgroup folder (version 1 or 2) states.
std::optional<int> cgroup_core_limit(const std::filesystem::path& folder);

}  // namespace treadle::platform
