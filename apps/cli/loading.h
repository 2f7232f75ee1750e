#pragma once

#include <string>

#include "progress_bar.h"
#include "treadle/options.h"

namespace treadle::cli {

// Says so on the status line, because a large model or a download takes a while.
template <class Task>
Task load(const std::string& model, const ModelOptions& options) {
  const ProgressBar status("Loading " + model);
  return Task(model, options);
}

}  // namespace treadle::cli
