#pragma once

// From JSON to an architecture and its first parameters.

#include "backends/field_kernels.h"
#include "formats/json.h"
#include "treadle/fields.h"

namespace treadle::fields {

inline constexpr int64_t max_parameters = int64_t{1} << 32;
inline constexpr int64_t max_config_bytes = 1 << 20;

Json parse_config(std::string_view text);

// Of a whole config, in which "loss" and "optimizer" are passed over.
Architecture read_field(const Json& config, int64_t input_dims, int64_t output_dims,
                        const Options& options);
Architecture read_bare_encoding(const Json& config, int64_t input_dims, const Options& options);

// Of a loss's own object.
Loss read_loss(const Json& config, int64_t output_dims);

// Fills a float32 vector on the CPU.
void initialize(const Architecture& field, uint64_t seed, const Tensor& parameters);

}  // namespace treadle::fields
