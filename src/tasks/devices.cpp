#include "tasks/devices.h"

#include <atomic>

#include "core/errors.h"
#include "core/gpu/library.h"
#include "core/gpu/queue.h"
#include "core/log.h"
#include "formats/json.h"
#include "treadle/device.h"

namespace treadle {
namespace {

// Empty if it can be used.
std::string why_unusable(Device device) {
  try {
    gpu::facts_of(device);
    return {};
  } catch (const UnsupportedError& error) {
    return error.what();
  }
}

std::string why_passed_over(const BackendRecord& backend) {
  if (backend.passed_on_hardware) return why_unusable({backend.kind});
  return fmt::format(
      "the {0} backend has been tested only on an emulator; choose the device {0} to use it anyway",
      backend.name);
}

}  // namespace

Device choose_device(const std::string& name) {
  if (name == "auto") return automatic_device(gpu_backends);
  Device device;
  try {
    device = device_named(name);
  } catch (const ArgumentError&) {
    fail<ArgumentError>("device must be auto, cpu, cuda[:N] or hip[:N], not {}", json_quote(name));
  }
  if (!device.is_cpu()) gpu::facts_of(device);  // throws if it can't be used
  return device;
}

Device automatic_device(std::span<const BackendRecord> backends) {
  std::string warning;
  for (const BackendRecord& backend : backends) {
    if (!gpu::is_present(backend.kind)) continue;
    const std::string reason = why_passed_over(backend);
    if (reason.empty()) return {backend.kind};
    if (!warning.empty()) continue;
    warning = fmt::format(
        "running on the CPU and not on the {} GPU: {}, or choose cpu to end this "
        "warning",
        backend.maker, reason);
  }
  static std::atomic<bool> warned = false;
  if (!warning.empty() && !warned.exchange(true)) warn("{}", warning);
  return {};
}

std::vector<std::string> describe_gpus() {
  std::vector<std::string> lines;
  for (const BackendRecord& backend : gpu_backends) {
    const int count = gpu::device_count(backend.kind);
    if (count == 0) lines.push_back(why_unusable({backend.kind}));
    for (Device device{backend.kind}; device.index < count; ++device.index) {
      if (std::string reason = why_unusable(device); !reason.empty()) {
        lines.push_back(std::move(reason));
        continue;
      }
      const gpu::DeviceFacts& facts = gpu::facts_of(device);
      lines.push_back(fmt::format(
          "{} is {} ({}, {} MiB){}", to_string(device), facts.name, facts.architecture,
          facts.memory_bytes >> 20,
          backend.passed_on_hardware ? "" : "; auto passes it over, so name it to use it"));
    }
  }
  return lines;
}

}  // namespace treadle
