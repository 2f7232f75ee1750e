#pragma once

#include <string>

#include "models/ctranslate2/weight_reader.h"

namespace treadle::ctranslate2 {

// An attribute that names one of CTranslate2's activations. Returns the parts of a FeedForward that
// say which.
FeedForward read_activation(WeightReader& reader, const std::string& name, Activation fallback);

// The layers and the final norm of `stack`, which is "encoder" or "decoder", with what their
// attention shares. The defaults are for a spec that stores no such attributes.
Transformer load_stack(WeightReader& reader, const std::string& stack,
                       Activation default_activation = Activation::relu,
                       Block default_block = Block::pre_norm);

}  // namespace treadle::ctranslate2
