#include "backends/gpu/programs/build.h"

#include <vector>

#include "backends/gpu/programs/kernel_folder.h"
#include "backends/gpu/programs/source.h"
#include "core/errors.h"
#include "core/platform/environment.h"

namespace treadle::gpu::programs {
namespace {

const std::string& headers_digest() {
  static const auto* const digest = [] {
    std::string all;
    for (const SourceFile& header : embedded_headers()) all.append(header.name).append(header.text);
    return new std::string(digest_of(all));
  }();
  return *digest;
}

}  // namespace

Policy chosen_policy() {
  const auto setting = platform::environment_variable("TREADLE_GPU_JIT");
  if (!setting || setting == "auto") return Policy::automatic;
  if (setting == "always") return Policy::always;
  if (setting == "never") return Policy::never;
  fail<ArgumentError>("TREADLE_GPU_JIT is \"{}\"; set it to auto, always or never", *setting);
}

Kernel build_kernel(Device device, const std::string& source, const char* name, int args_bytes) {
  const std::string identity = Queue(device).driver().compiler_identity();
  if (identity.empty()) return nullptr;
  const auto load = [&](const std::string& binary) {
    return Queue(device).driver().load_kernel(binary, name, args_bytes);
  };
  const std::string& architecture = facts_of(device).architecture;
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
  Driver& driver = Queue(device).driver();
  const std::string binary = driver.compile(files, architecture);
  Kernel kernel = load(binary);
  folder.keep(key, binary);
  return kernel;
}

}  // namespace treadle::gpu::programs
