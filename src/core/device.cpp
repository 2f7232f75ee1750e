#include "treadle/device.h"

#include <charconv>

#include "core/allocator.h"
#include "core/errors.h"
#include "core/gpu/library.h"
#include "core/gpu/state.h"

namespace treadle {

Device device_named(std::string_view name) {
  if (name == "cpu") return {};
  const std::string_view kind = name.substr(0, name.find(':'));
  Device device{.kind = kind == "cuda" ? Device::Kind::cuda : Device::Kind::hip};
  bool valid = kind == "cuda" || kind == "hip";
  if (valid && kind != name) {
    const auto [end, error] =
        std::from_chars(&name[kind.size()] + 1, name.data() + name.size(), device.index);
    valid = error == std::errc() && end == name.data() + name.size() && device.index >= 0;
  }
  if (!valid) fail<ArgumentError>("a device is cpu, cuda[:N] or hip[:N], not {:?}", name);
  return device;
}

std::vector<Device> available_devices() {
  std::vector<Device> devices(1);
  for (const Device::Kind kind : {Device::Kind::cuda, Device::Kind::hip}) {
    for (int index = 0; index < gpu::device_count(kind); ++index) devices.push_back({kind, index});
  }
  return devices;
}

void synchronize(Device device) {
  if (!device.is_cpu()) gpu::Queue(device).stream().device.memory.settle();
}

MemoryUsage memory_usage(Device device) {
  if (!device.is_cpu()) return gpu::DeviceState::of(device).memory.usage();
  const auto [in_use, reserved] = host_allocator().usage();
  return {in_use, reserved};
}

void release_cached_memory(Device device) {
  if (device.is_cpu()) return host_allocator().trim();
  gpu::Queue(device).stream().device.memory.trim();
}

}  // namespace treadle
