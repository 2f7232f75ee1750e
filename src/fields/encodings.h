#pragma once

#include "backends/field_kernels.h"
#include "formats/json.h"

namespace treadle::fields {

inline constexpr int max_columns = 1 << 16;

// An architecture with no network, whose width is padded to a multiple of `alignment`.
Architecture read_encoding(const Json& config, int input_dims, int alignment, bool legacy_indexing);

}  // namespace treadle::fields
