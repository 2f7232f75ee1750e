#pragma once

#include <span>

#include "core/function_ref.h"
#include "models/model.h"
#include "treadle/tokenizer.h"

namespace treadle {

// Enough rows for the products' full speed, and on a CPU few enough that the activations stay in
// cache.
inline int64_t encoder_batch_tokens(Device device) {
  return device.is_cpu() ? 720 : 8192;
}

// From the states of some sequences, one after another, a row for each.
using EncoderHead = FunctionRef<Tensor(const Tensor& states, std::span<const int64_t> lengths)>;

// Encodes the sequences in batches, and writes each one's row of `width` floats from `rows` on.
// Either all of them have types, or none. `report` gets the number that are done, while no thread
// is at work.
void encode_in_batches(const Model& model, std::span<const TypedTokens> sequences, EncoderHead head,
                       int64_t width, float* rows, FunctionRef<void(int64_t)> report);

}  // namespace treadle
