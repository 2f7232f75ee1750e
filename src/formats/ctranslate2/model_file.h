#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/ctranslate2/files.h"
#include "treadle/tensor.h"

namespace treadle::ctranslate2 {

inline constexpr uint32_t newest_binary_version = 6;
inline constexpr uint32_t max_variables = 1 << 16;  // and as many aliases

// A model.bin: weights and attributes alike are variables, with names such as
// "decoder/layer_0/ffn/linear_0/weight".
struct ModelFile {
  std::string origin;
  uint32_t version = 0;
  std::string spec;  // such as "TransformerSpec"
  uint32_t revision = 1;
  // Read-only views of the file, with any alignment. An alias is another view of the same bytes.
  // The spec and the variables of old revisions go by the names that the newest uses.
  std::map<std::string, Tensor, std::less<>> variables;

  // Null if there is none.
  const Tensor* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  // A FormatError if there is none.
  const Tensor& at(std::string_view name) const;

  // Attributes. A variable of another kind is a FormatError, and so is a number that isn't finite.
  std::optional<int64_t> integer(std::string_view name) const;
  std::optional<float> number(std::string_view name) const;
  std::optional<std::string> text(std::string_view name) const;
  bool flag(std::string_view name, bool fallback) const;

  // Throws a FormatError: `<origin>: "<name>" <complaint>`.
  [[noreturn]] void reject(std::string_view name, std::string_view complaint) const;
};

// Checks every size against the file, and copies no weights.
ModelFile read_model_file(const Files& files);

}  // namespace treadle::ctranslate2
