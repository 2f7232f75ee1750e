#pragma once

// Named tensors in safetensors files. A file is written under a temporary name and then renamed, so
// its path never holds half of one.

#include <filesystem>
#include <map>
#include <string>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// Keys that start with "treadle." are Treadle's own: they can't be saved, and aren't returned.
using Metadata = std::map<std::string, std::string>;

// Takes any dtypes, strides and devices. A file doesn't say where its tensors were.
void save(const std::filesystem::path& path, const NamedTensors& arrays,
          const Metadata& metadata = {});
// Copies the tensors into a device's memory. `path` is a safetensors file, the `.json` index of
// several, or a model's folder.
NamedTensors load(const std::filesystem::path& path, Device device = {});
// Of one file.
Metadata load_metadata(const std::filesystem::path& path);

// The `state_dict()` of each thing that training changes, under a name with no "/":
//
//   {{"model", model.state_dict()}, {"optimizer", optimizer.state_dict()}}
using CheckpointParts = std::map<std::string, NamedTensors>;

// Saves the default random state too.
void save_checkpoint(const std::filesystem::path& path, const CheckpointParts& parts,
                     const Metadata& metadata = {});
// Writes into the tensors of `parts`, so that compiled functions stay valid, and into the default
// random state. Each part given must match the file's in names, shapes and dtypes; if one doesn't,
// nothing is changed. The file's other parts are passed over.
Metadata load_checkpoint(const std::filesystem::path& path, const CheckpointParts& parts);

}  // namespace treadle
#pragma GCC visibility pop
