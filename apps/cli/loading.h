#pragma once

#include <string>

#include "progress_bar.h"
#include "treadle/options.h"
#include "treadle/parallel.h"

namespace treadle::cli {

// Says so on the status line, because a large model or a download takes a while.
template <class Task>
Task load(const std::string& model, const ModelOptions& options) {
  ProgressBar bar("Loading " + model);
  const auto show = [&](double done, double total) { bar.update(done / total, "of the weights"); };
  return Task(model, options, {.progress = show});
}

// Under --tensor-parallel, each rank but the first only computes its share, here, until the end.
inline bool followed_first_rank(const std::string& model, const ModelOptions& options) {
  if (!options.tensor_parallel || parallel_rank() == 0) return false;
  follow(model, options);
  return true;
}

}  // namespace treadle::cli
