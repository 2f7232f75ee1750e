#pragma once

#include "exchange.h"

namespace treadle::server {

// Throws an error 401 or 403. With no key, it keeps out the web pages that a browser on this
// machine shows, which can reach a loopback address too.
void check_access(const Request& request, std::string_view api_key, bool is_loopback);

}  // namespace treadle::server
