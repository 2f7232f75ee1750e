#pragma once

#include <span>

#include "decoding/job.h"

namespace treadle {

struct BatchLimits {
  int64_t beams;
  int64_t prompt_rows;          // prompts and sources are read in pieces of about this many tokens
  int64_t queued;               // requests of one call, so that other callers get their turn
  int64_t rows_beside_streams;  // of prompts, so that a stream's tokens keep coming
  int64_t drafting_rows;  // guesses fill a step up to so many rows, which cost little more than one
};

// Beyond these a CPU's products gain nothing, and the activations outgrow its cache. A GPU needs
// far more rows before their arithmetic outweighs the launches.
constexpr BatchLimits batch_limits(Device device) {
  return device.kind == Device::Kind::cpu ? BatchLimits{120, 512, 256, 128, 12}
                                          : BatchLimits{512, 4096, 1024, 1024, 64};
}

// Moves unfinished jobs on by one step of the model: a token for each that is generating, and a
// chunk of the others' prompts. Jobs with different adapters take turns within it.
void run_step(const Model& model, std::span<Job* const> jobs);

}  // namespace treadle
