#pragma once

#include <vector>

#include "tasks/generation/generation.h"
#include "treadle/generator.h"

namespace treadle {

// Submits the prompt. The stream keeps the model loaded.
TextStream start_stream(const Generation& generation, const std::vector<int32_t>& prompt);

}  // namespace treadle
