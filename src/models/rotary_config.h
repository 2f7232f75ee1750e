#pragma once

// Reads a rotary embedding from a config, in the spellings of Transformers 4 and 5.

#include "formats/json.h"
#include "models/rotary.h"

namespace treadle {

// For what `parameters` leave out.
struct RotaryDefaults {
  int64_t head_size = 0;
  float base = 10000;
  std::optional<double> fraction;  // of each head that turns; unset, the family turns it all
};

RotarySettings rotary_settings(const Json& config, const Json& parameters,
                               const RotaryDefaults& defaults);

// The usual case, in which the config's older keys come before `defaults`.
Rotary rotary_in(const Json& config, RotaryDefaults defaults, Device device);

// "max_position_embeddings", or more where the scaling reaches past it.
int64_t rotary_context(const Json& config, int64_t fallback);

}  // namespace treadle
