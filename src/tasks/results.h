#pragma once

#include <span>
#include <string>
#include <vector>

#include "decoding/scheduler.h"
#include "tasks/stop_strings.h"

namespace treadle {

// Decodes an outcome whose tokens continue `context`, up to the first stop string.
Result result_of(Outcome outcome, const Tokenizer& tokenizer, std::span<const int32_t> context,
                 const StopStrings& stop);

// Has the options' `on_token`, if there is one, hear of a complete request's tokens with their
// text, as those of `input`. The output continues `context`.
void report_tokens(Request& request, const DecodingOptions& decoding, const Tokenizer& tokenizer,
                   std::span<const int32_t> context, size_t input);

// Runs requests that only read their prompts. Throws CancelledError if the monitor cancels.
std::vector<Outcome> read_prompts(Scheduler& scheduler, std::vector<Request> requests,
                                  const Monitor& monitor);

// The logits after each token of the request's prompt.
Tensor prompt_logits(Scheduler& scheduler, Request request, const Monitor& monitor);

// Throws an ArgumentError that names the first text that isn't UTF-8.
void check_texts(const std::vector<std::string>& texts);

// Reports the progress of requests as that of the `inputs` that they came from.
Monitor counting_inputs(const Monitor& monitor, size_t inputs);
// Reports the progress of a part of some work, which follows `before` of `total`.
Monitor as_share(const Monitor& monitor, size_t before, size_t total);

}  // namespace treadle
