#pragma once

#include <functional>
#include <span>

#include "decoding/request.h"
#include "tasks/stop_strings.h"

namespace treadle {

// Decodes an outcome whose tokens continue `context`, up to the first stop string.
Result result_of(Outcome outcome, const Tokenizer& tokenizer, std::span<const int32_t> context,
                 const StopStrings& stop);

// Has `on_token`, if it is set, hear of a complete request's tokens with their text, as those of
// `input`. The output continues `context`.
void report_tokens(Request& request, const std::function<bool(const TokenEvent&)>& on_token,
                   const Tokenizer& tokenizer, std::span<const int32_t> context, size_t input);

// Throws NumericError unless a model's contiguous output, on the CPU, is finite.
void check_finite(const Tensor& values);

}  // namespace treadle
