#pragma once

#include "body.h"
#include "settings.h"

namespace treadle::server {

// What completions, chats and translations share. `max_new_tokens` is unset if no limit is given.
DecodingOptions read_decoding(Body& body, const Limits& limits);

}  // namespace treadle::server
