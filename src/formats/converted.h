#pragma once

// Checkpoints whose matrices are already packed. docs/converted.md defines the format.

#include <optional>
#include <string>

#include "core/packed_weight.h"
#include "formats/checkpoint.h"

namespace treadle {

// Files of every version up to this one must keep opening.
inline constexpr int converted_format_version = 1;

// With no tensors yet.
Checkpoint new_converted_checkpoint(WeightType type);
void add_packed(Checkpoint& checkpoint, const std::string& name, const PackedWeight& weight);

// The compute type of a converted checkpoint, or nothing for any other. A version or a type that
// is too new is an UnsupportedError.
std::optional<WeightType> converted_type(const Checkpoint& checkpoint);

// The matrix under `name` in a converted checkpoint, or nothing if there is none. Its data is a
// view of the file, with any alignment and exactly the size that its shape calls for.
std::optional<PackedWeight> find_packed(const Checkpoint& checkpoint, const std::string& name);

// The number of weights.
int64_t element_count(const PackedWeight& weight);

}  // namespace treadle
