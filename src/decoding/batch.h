#pragma once

#include <span>

#include "decoding/job.h"

namespace treadle {

// Prompts and sources are read in pieces of about this many tokens, which keeps a step short and
// its activations in cache.
inline constexpr int64_t max_prompt_rows = 512;

// Moves unfinished jobs on by one step of the model: a token for each that is generating, and a
// chunk of the others' prompts.
void run_step(const Model& model, std::span<Job* const> jobs);

}  // namespace treadle
