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

// Opens a model folder's `model.safetensors`, or the shards that its index names.
Checkpoint open_checkpoint(const std::filesystem::path& folder);

}  // namespace treadle
