#pragma once

// Reads the values that many families' configs share.

#include <optional>
#include <string_view>

#include "formats/json.h"
#include "nn/layers.h"

namespace treadle {

inline constexpr int64_t max_config_size = int64_t{1} << 24;

// A count or a size, from 1 to `max_config_size`.
int64_t size_in(const Json& config, std::string_view key, std::optional<int64_t> fallback = {});
// The first, unless the config has no value for it.
std::string_view key_in(const Json& config, std::string_view first, std::string_view second);
// A number above 0.
float positive_in(const Json& value, std::optional<float> fallback = {});

Activation activation_named(const Json& config, std::string_view name);
Activation activation_in(const Json& config, std::string_view key, const std::string& fallback);

float inverse_root(int64_t size);
// A number of key heads that divides `heads`, which is also the default.
int64_t key_heads_in(const Json& config, std::string_view key, int64_t heads,
                     std::optional<int64_t> fallback = {});
// Heads that split `width` evenly, with the usual scale of one over the root of their size.
AttentionShape heads_in(const Json& config, std::string_view key, int64_t width);

// Throws UnsupportedError if `key` is set to anything but `supported`, which is written as JSON.
void require_setting(const Json& config, std::string_view key, std::string_view supported);

}  // namespace treadle
