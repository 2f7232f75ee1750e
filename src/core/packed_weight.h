#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/rows.h"
#include "treadle/tensor.h"

namespace treadle {

std::string_view name_of(WeightType type);
std::optional<WeightType> weight_type_named(std::string_view name);

// A constant [outputs, inputs] matrix in the layout that its backend multiplies fastest. Copies
// share the data.
struct PackedWeight {
  Tensor data;  // bytes that only the backend understands
  WeightType type = WeightType::float32;
  int64_t outputs = 0;
  int64_t inputs = 0;
  bool gated = false;  // holds two such matrices: a gate, and what it multiplies

  bool defined() const { return data.defined(); }
  PackedView view() const { return {data.data(), type, outputs, inputs, gated}; }
};

}  // namespace treadle
