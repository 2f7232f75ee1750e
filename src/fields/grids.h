#pragma once

#include <string_view>
#include <vector>

#include "backends/field_formulas.h"
#include "formats/settings.h"

namespace treadle::fields {

// A part for each level, with no place yet among the inputs, columns and parameters. `type` is the
// default of that key.
std::vector<Part> read_grid(Settings& settings, std::string_view type, int dims,
                            bool legacy_indexing);

}  // namespace treadle::fields
