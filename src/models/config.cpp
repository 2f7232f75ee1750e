#include "models/config.h"

#include <cmath>

#include "core/errors.h"

namespace treadle {

int64_t size_in(const Json& config, std::string_view key, std::optional<int64_t> fallback) {
  const Json value = config[key];
  const int64_t size = fallback ? value.value_or(*fallback) : value.as<int64_t>();
  if (size < 1 || size > max_config_size) {
    value.reject(fmt::format("must be between 1 and {}, not {}", max_config_size, size));
  }
  return size;
}

std::string_view key_in(const Json& config, std::string_view first, std::string_view second) {
  return config[first].is_null() ? second : first;
}

float positive_in(const Json& value, std::optional<float> fallback) {
  const float number = fallback ? value.value_or(*fallback) : value.as<float>();
  if (number <= 0) value.reject("must be above 0");
  return number;
}

Activation activation_named(const Json& config, std::string_view name) {
  if (name == "relu") return Activation::relu;
  if (name == "gelu" || name == "gelu_python") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") {
    return Activation::gelu_tanh;
  }
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "tanh") return Activation::tanh;
  fail<UnsupportedError>("{}: the activation {} is not supported", config.origin(),
                         json_quote(name));
}

Activation activation_in(const Json& config, std::string_view key, const std::string& fallback) {
  return activation_named(config, config[key].value_or(fallback));
}

float inverse_root(int64_t size) {
  return 1 / std::sqrt(static_cast<float>(size));
}

int64_t key_heads_in(const Json& config, std::string_view key, int64_t heads,
                     std::optional<int64_t> fallback) {
  const int64_t key_heads = size_in(config, key, fallback.value_or(heads));
  if (heads % key_heads != 0) config[key].reject("must divide \"num_attention_heads\"");
  return key_heads;
}

AttentionShape heads_in(const Json& config, std::string_view key, int64_t width) {
  const int64_t heads = size_in(config, key);
  if (width % heads != 0) {
    config[key].reject(fmt::format("is {}, which doesn't divide the width {}", heads, width));
  }
  const int64_t size = width / heads;
  return {heads, heads, size, inverse_root(size)};
}

void require_setting(const Json& config, std::string_view key, std::string_view supported) {
  const Json value = config[key];
  if (value.is_null() || value.dump() == supported) return;
  fail<UnsupportedError>("{}: \"{}\" is {:.80}, and only {} is supported", config.origin(), key,
                         value.dump(), supported);
}

}  // namespace treadle
