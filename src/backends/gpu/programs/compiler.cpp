#include "backends/gpu/programs/compiler.h"

#include <algorithm>
#include <vector>

#include "backends/gpu/programs/kernel_folder.h"
#include "backends/gpu/programs/source.h"
#include "core/errors.h"
#include "core/gpu/warnings.h"
#include "core/platform/environment.h"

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

enum class Policy : uint8_t { automatic, always, never };

Policy chosen_policy() {
  const auto setting = platform::environment_variable("TREADLE_GPU_JIT");
  if (!setting || setting == "auto") return Policy::automatic;
  if (setting == "always") return Policy::always;
  if (setting == "never") return Policy::never;
  fail<ArgumentError>("TREADLE_GPU_JIT is \"{}\"; set it to auto, always or never", *setting);
}

int64_t work_of(const Layout& layout, Occasion occasion) {
  const Walk& walk = layout.args.walk;
  const int64_t groups = std::min(walk.kept.count * walk.reduced.count, worthwhile_work);
  const int64_t work = std::max(groups * group_size * layout.args.listing.steps, least_work);
  return occasion == Occasion::eager_run ? work : plan_weight * work;
}

const std::string& headers_digest() {
  static const auto* const digest = [] {
    std::string all;
    for (const SourceFile& header : embedded_headers()) all.append(header.name).append(header.text);
    return new std::string(digest_of(all));
  }();
  return *digest;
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
    Kernel kernel = build(layout);
    lock.lock();
    return entry.kernel = kernel;
  } catch (const Error& error) {
    warn_when_free(fmt::format("a fused program stays interpreted on {}, which is slower: {}",
                               to_string(device_), error.what()));
    return nullptr;
  }
}

// Null if there is no compiler.
Kernel Compiler::build(const Layout& layout) const {
  const std::string identity = Queue(device_).driver().compiler_identity();
  if (identity.empty()) return nullptr;
  const auto load = [&](const std::string& binary) {
    const int args_bytes = generated_args_bytes(layout.args.listing);
    return Queue(device_).driver().load_kernel(binary, generated_name, args_bytes);
  };
  const std::string& architecture = facts_of(device_).architecture;
  const std::string source = source_of(layout);
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}", identity, architecture, headers_digest(), source);
  const KernelFolder folder = KernelFolder::from_environment();
  if (const auto binary = folder.find(key)) {
    try {
      return load(*binary);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is compiled again
    }
  }
  std::vector<SourceFile> files{{"program.cu", source.c_str()}};
  for (const SourceFile& header : embedded_headers()) files.push_back(header);
  Driver& driver = Queue(device_).driver();
  const std::string binary = driver.compile(files, architecture);
  Kernel kernel = load(binary);
  folder.keep(key, binary);
  return kernel;
}

}  // namespace treadle::gpu::programs
