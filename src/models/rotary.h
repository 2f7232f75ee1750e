#pragma once

#include "formats/json.h"
#include "treadle/tensor.h"

namespace treadle {

// The head_size / 2 frequencies of a config's rotary embedding, with its scaling.
Tensor rotary_frequencies(const Json& config, int64_t head_size);

}  // namespace treadle
