#pragma once

#include "body.h"
#include "models.h"
#include "settings.h"

namespace treadle::server {

// What completions, chats and translations share. `max_new_tokens` is unset if no limit is given.
// It checks each field as the library will, whose own errors can't say which it was.
DecodingOptions read_decoding(Body& body, const ServedModel& model, const Limits& limits);

}  // namespace treadle::server
