#pragma once

// How the joiner cuts lattices into rectangles of no more than some number of cells.

#include <vector>

#include "backends/lattice.h"

namespace treadle::transducer {

// They cover, once each, the cells for which `wanted` [cells] is true, or all if that is null.
std::vector<Patch> patches_of(const Lattices& lattices, const bool* wanted, int64_t max_cells);

}  // namespace treadle::transducer
