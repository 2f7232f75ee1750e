#include "core/packed_weight.h"

#include <algorithm>
#include <array>

namespace treadle {
namespace {

constexpr std::array<std::string_view, 6> names{"float32", "float16", "bfloat16",
                                                "int16",   "int8",    "int4"};

}  // namespace

std::string_view name_of(WeightType type) {
  return names[static_cast<size_t>(type)];
}

std::optional<WeightType> weight_type_named(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<WeightType>(found - names.begin());
}

}  // namespace treadle
