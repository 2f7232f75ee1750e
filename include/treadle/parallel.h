#pragma once

// Tensor parallelism: one generator, with each layer shared out among the processes that `mpirun`
// starts. Rank 0 makes a Generator with `tensor_parallel`, and the others follow it:
//
//   if (parallel_rank() > 0) return follow(model, options);
//   Generator generator(model, options);

#include <string>

#include "treadle/options.h"

#pragma GCC visibility push(default)
namespace treadle {

// Starts MPI, unless the program has.
int parallel_rank();

// Loads this rank's share, and computes it until rank 0's Generator is gone.
void follow(const std::string& model, const ModelOptions& options = {});

}  // namespace treadle
#pragma GCC visibility pop
