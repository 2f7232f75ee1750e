#pragma once

// A decode step streams all the weights through the caches, which pushes out the small records that
// describe them. Each op would then start with a chain of misses; fetched together, they overlap.

#include "nn/layers.h"

namespace treadle {

// The layer's own members.
void prefetch_members(const TransformerLayer& layer);
// The storages that they refer to. This reads the members.
void prefetch_storages(const TransformerLayer& layer);

}  // namespace treadle
