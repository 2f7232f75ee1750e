#pragma once

#include "treadle/transcriber.h"

namespace treadle {

// Throws an ArgumentError that names the first option which only a model with a decoder can honour.
void check_ctc_options(const TranscriptionOptions& options, const DecodingOptions& decoding);

}  // namespace treadle
