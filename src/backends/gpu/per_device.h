#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "core/gpu/queue.h"

namespace treadle::gpu {

// The one `Kernels(device)` of a GPU, which is never destroyed. Throws if the device can't be used.
template <class Kernels>
const Kernels& per_device(Device device) {
  static std::array<std::array<std::atomic<const Kernels*>, max_devices>, 2> instances{};
  facts_of(device);
  auto& instance = instances[device.kind == Device::Kind::hip ? 1 : 0][device.index];
  const Kernels* found = instance;
  if (found != nullptr) return *found;
  auto made = std::make_unique<const Kernels>(device);
  return instance.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

}  // namespace treadle::gpu
