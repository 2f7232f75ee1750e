#pragma once

#include <span>

#include "decoding/request.h"

namespace treadle {

// Throws an ArgumentError if the model can't take the request. Returns it without any sharing of
// prefixes that would change its outcome.
Request checked_request(Request request, const Model& model);

bool decoder_has(HeadIndex head, const ModelSpec& spec);
// Throws an ArgumentError that names the first head which the decoder lacks.
void check_heads(std::span<const HeadIndex> heads, const ModelSpec& spec);

}  // namespace treadle
