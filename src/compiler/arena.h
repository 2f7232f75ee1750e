#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph.h"

namespace treadle::compiler {

// One block for all of a graph's temporaries. Two share memory if no step needs both alive.
struct Arena {
  std::vector<int64_t> offsets;  // of each buffer; -1 unless it is a temporary that a step uses
  int64_t bytes = 0;
  int64_t bytes_without_sharing = 0;
};

Arena plan_memory(const Graph& graph);

}  // namespace treadle::compiler
