#include "backends/gpu/programs/compiler.h"

#include <algorithm>

#include "backends/gpu/programs/build.h"
#include "backends/gpu/programs/source.h"
#include "core/errors.h"
#include "core/gpu/warnings.h"

namespace treadle::gpu::programs {
namespace {

// Work counts steps at each position. A structure is compiled once it has done this much.
constexpr int64_t worthwhile_work = 1 << 26;
// What a launch counts for at least.
constexpr int64_t least_work = 1 << 16;
// A plan is made to be run again and again.
constexpr int64_t plan_weight = 64;
// For each device, since kernels are never unloaded.
constexpr size_t max_kernels = 4096;

int64_t work_of(const Layout& layout, Occasion occasion) {
  const Walk& walk = layout.args.walk;
  const int64_t groups = std::min(walk.kept.count * walk.reduced.count, worthwhile_work);
  const int64_t work = std::max(groups * group_size * layout.args.listing.steps, least_work);
  return occasion == Occasion::eager_run ? work : plan_weight * work;
}

}  // namespace

Kernel Compiler::kernel_for(const Layout& layout, Occasion occasion) {
  const Policy policy = chosen_policy();
  if (policy == Policy::never || layout.grid.blocks.x == 0) return nullptr;
  std::string structure = structure_of(layout);
  std::unique_lock lock(mutex_);
  if (entries_.size() >= 2 * max_kernels) {
    std::erase_if(entries_, [](const auto& item) { return !item.second.tried; });
  }
  Entry& entry = entries_[std::move(structure)];
  if (entry.tried || tried_ == max_kernels) return entry.kernel;
  // A run counts only towards later ones, so that a first call never waits. A binding doesn't
  // count.
  const int64_t work = work_of(layout, occasion);
  const bool binds = occasion == Occasion::binding;
  if (policy == Policy::automatic && entry.work + (binds ? work : 0) < worthwhile_work) {
    entry.work += binds ? 0 : work;
    return nullptr;
  }
  entry.tried = true;
  ++tried_;
  lock.unlock();
  try {
    Kernel kernel = build_kernel(device_, source_of(layout), generated_name,
                                 generated_args_bytes(layout.args.listing));
    lock.lock();
    return entry.kernel = kernel;
  } catch (const Error& error) {
    warn_when_free(fmt::format("a fused program stays interpreted on {}, which is slower: {}",
                               to_string(device_), error.what()));
    return nullptr;
  }
}

}  // namespace treadle::gpu::programs
