// Files of tensors.

#include "formats/converted.h"
#include "formats/elements.h"
#include "formats/model_folder.h"
#include "formats/pytorch/file.h"
#include "formats/pytorch/state_dict.h"
#include "formats/safetensors.h"
#include "fuzz/targets.h"
#include "treadle/data.h"

namespace treadle::fuzz {
namespace {

namespace fs = std::filesystem;

// Returns the bytes of all its tensors.
size_t read_checkpoint(const Checkpoint& checkpoint) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    read_through(tensor);
    bytes += bytes_of(tensor).size();
  }
  return bytes;
}

void check_shard_names(const fs::path& index) {
  for (const auto& [name, tensors] : read_shard_index(index)) {
    const fs::path path = fs::path(name).lexically_normal();
    require(path.is_relative() && *path.begin() != "..", "a shard lies in the model's folder");
  }
}

void check_rewriting(const Checkpoint& checkpoint) {
  std::string bytes;
  write_safetensors(checkpoint, [&](std::string_view piece) { bytes += piece; });
  const Checkpoint again = open_checkpoint(write_folder({{weights_file, bytes}}));
  require(again.metadata == checkpoint.metadata, "the metadata is written as it was read");
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const Tensor& other = again.tensors.at(name);
    require(other.dtype() == tensor.dtype() && other.shape() == tensor.shape() &&
                bytes_of(other) == bytes_of(tensor),
            "a tensor is written as it was read");
  }
}

}  // namespace

void fuzz_safetensors(const Files& files) {
  const fs::path& folder = write_folder(files);
  if (!bytes_named(files, safetensors_files.index).empty()) {
    check_shard_names(folder / safetensors_files.index);
  }
  const Checkpoint checkpoint = open_checkpoint(folder);
  read_checkpoint(checkpoint);
  if (converted_type(checkpoint)) {
    for (const auto& [name, tensor] : checkpoint.tensors) find_packed(checkpoint, name);
  }
  check_rewriting(checkpoint);
}

void fuzz_pickle(const Files& files) {
  const fs::path path = write_folder(files) / pytorch_files.whole;
  const size_t bytes = read_checkpoint(open_pytorch(path));
  require(bytes <= pytorch::max_sharing * fs::file_size(path), "sharing is within its limit");
}

void fuzz_npy(const Files& files) {
  const fs::path path = write_folder(files) / "array.npy";
  const Tensor array = data::read_npy(path);
  require(bytes_of(array).size() <= fs::file_size(path), "the elements were in the file");
  read_through(array);
}

void fuzz_idx(const Files& files) {
  read_through(data::read_idx(write_folder(files) / "array.idx"));
}

}  // namespace treadle::fuzz
