#pragma once

// Which device a model runs on.

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/tensor.h"

namespace treadle {

struct BackendRecord {
  Device::Kind kind;
  std::string_view name;
  std::string_view maker;
  // Whether `./test gpu` has passed on a card. The table in docs/gpu.md says the same.
  bool passed_on_hardware;
};

inline constexpr std::array<BackendRecord, 2> gpu_backends{{
    {Device::Kind::cuda, "cuda", "NVIDIA", false},
    {Device::Kind::hip, "hip", "AMD", false},
}};

// The device that ModelOptions::device names. Throws if it can't be used.
Device choose_device(const std::string& name);

// What "auto" stands for: the first GPU that is present, of a backend that has passed on hardware
// and can be used, or else the CPU. The first call of a process to pass over a GPU warns.
Device automatic_device(std::span<const BackendRecord> backends);

// A line for each GPU that can be used, and for each backend that can't, with the reason.
std::vector<std::string> describe_gpus();

}  // namespace treadle
