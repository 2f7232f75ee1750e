#pragma once

#include "settings.h"

namespace treadle::server {

// Loads the models, and answers requests until SIGTERM and the end of those under way. The log
// handler hears where it listens and of failed requests, on any thread but one at a time.
void serve(const Settings& settings);

}  // namespace treadle::server
