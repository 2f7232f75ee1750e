#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle {

// Named, contiguous tensors in their stored dtypes, as a rule read-only views of mapped files.
// Their data may have any alignment.
struct Checkpoint {
  std::string origin;  // the file to name in errors
  std::map<std::string, Tensor, std::less<>> tensors;
  std::map<std::string, std::string> metadata;  // of a single file; none for shards
};

// Opens one file: `open_safetensors`, or a function that checks more.
using FileOpener = Checkpoint (*)(const std::filesystem::path& path);

// Opens the shards that an index names.
Checkpoint open_shards(const std::filesystem::path& index, FileOpener open_file);
// Opens a model folder's `model.safetensors` or else its `pytorch_model.bin`, or their shards.
// `open_file` is for safetensors.
Checkpoint open_checkpoint(const std::filesystem::path& folder, FileOpener open_file);
Checkpoint open_checkpoint(const std::filesystem::path& folder);

// Says what a file is, if it starts as something that people end up with in place of weights.
std::optional<std::string_view> lookalike(std::string_view bytes);

}  // namespace treadle
