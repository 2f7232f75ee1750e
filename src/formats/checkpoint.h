#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "treadle/tensor.h"

namespace treadle {

// Named tensors that are read-only views of mapped files, in their stored dtypes. Their data may
// have any alignment.
struct Checkpoint {
  std::string origin;  // the file to name in errors
  std::map<std::string, Tensor, std::less<>> tensors;
  std::map<std::string, std::string> metadata;  // of a single file; none for shards
};

// Opens one file: `open_safetensors`, or a function that checks more.
using FileOpener = Checkpoint (*)(const std::filesystem::path& path);

// Opens the shards that an index names.
Checkpoint open_shards(const std::filesystem::path& index, FileOpener open_file);
// Opens a model folder's `model.safetensors`, or its shards.
Checkpoint open_checkpoint(const std::filesystem::path& folder, FileOpener open_file);
Checkpoint open_checkpoint(const std::filesystem::path& folder);

}  // namespace treadle
