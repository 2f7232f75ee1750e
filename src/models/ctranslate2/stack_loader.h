#pragma once

#include <string>

#include "models/ctranslate2/weight_reader.h"

namespace treadle::ctranslate2 {

// An attribute that names one of CTranslate2's activations. Returns the parts of a FeedForward that
// say which.
FeedForward read_activation(WeightReader& reader, const std::string& name, Activation fallback);

// The layers and the final norm of `stack`, which is "encoder" or "decoder", with what their
// attention shares. The default is for a spec that stores no activation.
Transformer load_stack(WeightReader& reader, const std::string& stack,
                       Activation default_activation = Activation::relu);

}  // namespace treadle::ctranslate2
