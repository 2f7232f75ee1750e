#pragma once

// Class labels and token ids, whose values can be checked only when an op runs.

#include <cstdint>
#include <optional>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle {

struct LabelRange {
  std::string_view op;  // a literal
  int64_t count = 0;
  std::optional<int64_t> ignored;

  // As contiguous int64.
  Tensor converted(const Tensor& labels) const;
  // Reads such labels on the CPU, and returns how many aren't ignored. One out of range is an
  // IndexError.
  int64_t count_used(const Tensor& labels) const;
  // The op that does both, and gives 0 for an ignored label. It runs on the host, so a GPU is
  // waited for unless the labels come from the CPU.
  Tensor positions(const Tensor& labels, Device device) const;

  bool operator==(const LabelRange&) const = default;
};

}  // namespace treadle
