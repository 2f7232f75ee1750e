#pragma once

#include <span>

#include "core/function_ref.h"
#include "models/model.h"
#include "treadle/tokenizer.h"

namespace treadle {

// From the states of some sequences, one after another, a row for each.
using EncoderHead = FunctionRef<Tensor(const Tensor& states, std::span<const int64_t> lengths)>;

// Encodes the sequences in batches, and writes each one's row of `width` floats from `rows` on.
// Either all of them have types, or none. `report` gets the number that are done, while no thread
// is at work.
void encode_in_batches(const Model& model, std::span<const TypedTokens> sequences, EncoderHead head,
                       int64_t width, float* rows, FunctionRef<void(int64_t)> report);

// Throws NumericError unless a model's contiguous output, on the CPU, is finite.
void check_finite(const Tensor& values);

}  // namespace treadle
