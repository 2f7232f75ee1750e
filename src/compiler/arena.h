#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph.h"

namespace treadle::compiler {

// One block on each device for a graph's temporaries. Two share memory if no step needs both alive.
struct Arena {
  struct Block {
    Device device;
    int64_t bytes = 0;
  };

  // For each device that a buffer lies on, in a fixed order.
  std::vector<Block> blocks;
  // Of each buffer, in its device's block; -1 unless it is a temporary that a step uses.
  std::vector<int64_t> offsets;
  int64_t bytes_without_sharing = 0;

  size_t block_on(Device device) const;
  int64_t bytes() const;
};

Arena plan_memory(const Graph& graph);

}  // namespace treadle::compiler
