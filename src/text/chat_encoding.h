#pragma once

#include <cstdint>
#include <vector>

#include "text/jinja/template.h"
#include "text/tokenizers/pipeline.h"

namespace treadle {

// Encodes what `source` rendered as one text, with no start or end token of the tokenizer's own.
// A token that steers the chat is recognised only where none of its bytes is quoted.
std::vector<int32_t> encode_rendering(const tokenizers::Pipeline& pipeline,
                                      const jinja::Template& source,
                                      const jinja::Rendering& rendering);

}  // namespace treadle
