#pragma once

#include <span>
#include <vector>

#include "models/ctranslate2/stored_model.h"
#include "models/weights.h"

namespace treadle::ctranslate2 {

// One source's ids: a list for each factor, all of one length.
using Factors = std::vector<std::vector<int32_t>>;

struct LoadedModel {
  Model model;
  // The token tables of a translator with several factors, whose rows are added or set side by
  // side. `model` can't encode its sources, so its requests bring their memory from `remember`.
  std::vector<PackedWeight> factor_tables;
  bool adds_factors = false;

  // As Model's, for a model with such tables. The wrong number of factors is an ArgumentError.
  std::vector<Memory> remember(std::span<const Factors> sources) const;
};

// Of the options, it takes `type` (unset, the device's default) and `device`. A variable that it
// can't honour is an UnsupportedError.
LoadedModel load_model(const StoredModel& stored, const LoadOptions& options);

}  // namespace treadle::ctranslate2
