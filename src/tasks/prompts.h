#pragma once

// Requests that only read their prompts. Running them throws CancelledError if the monitor cancels.

#include <vector>

#include "decoding/scheduler.h"

namespace treadle {

std::vector<Outcome> read_prompts(Scheduler& scheduler, std::vector<Request> requests,
                                  const Monitor& monitor);

// Makes a request ask for the logits after each token of its prompt.
Request with_all_logits(Request request);
// Those logits.
Tensor prompt_logits(Scheduler& scheduler, Request request, const Monitor& monitor);

}  // namespace treadle
