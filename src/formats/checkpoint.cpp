#include "formats/checkpoint.h"

#include "core/errors.h"
#include "formats/json.h"
#include "formats/model_folder.h"
#include "formats/pytorch/file.h"
#include "formats/safetensors.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

bool is_present(const fs::path& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored)) return true;
  if (fs::is_symlink(path, ignored)) {
    fail<NotFoundError>("{}: a link to {}, which is missing; copy model folders with `cp -rL`",
                        path.string(), fs::read_symlink(path, ignored).string());
  }
  return false;
}

}  // namespace

Checkpoint open_shards(const fs::path& index, FileOpener open_file) {
  Checkpoint checkpoint{.origin = index.string()};
  for (const auto& [shard_name, tensor_names] : read_shard_index(index)) {
    const fs::path path = index.parent_path() / shard_name;
    if (!is_present(path)) {
      fail<NotFoundError>("{}: the shard {} is missing; the download may be incomplete",
                          checkpoint.origin, json_quote(shard_name));
    }
    Checkpoint shard = open_file(path);
    for (const std::string& name : tensor_names) {
      if (!checkpoint.tensors.insert(shard.tensors.extract(name)).inserted) {
        fail<FormatError>("{}: no tensor {}, though {} puts it there", shard.origin,
                          json_quote(name), index.filename().string());
      }
    }
  }
  return checkpoint;
}

Checkpoint open_checkpoint(const fs::path& folder, FileOpener open_file) {
  const auto open = [&](const WeightFiles& files, FileOpener opener) -> std::optional<Checkpoint> {
    if (is_present(folder / files.whole)) return opener(folder / files.whole);
    if (is_present(folder / files.index)) return open_shards(folder / files.index, opener);
    return std::nullopt;
  };
  if (auto checkpoint = open(safetensors_files, open_file)) return *std::move(checkpoint);
  if (auto checkpoint = open(pytorch_files, open_pytorch)) return *std::move(checkpoint);
  fail_without_weights(folder.string(),
                       [&](const std::string& name) { return is_present(folder / name); });
}

Checkpoint open_checkpoint(const fs::path& folder) {
  return open_checkpoint(folder, open_safetensors);
}

std::optional<std::string_view> lookalike(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer; run `git lfs pull` to get the weights";
  }
  if (bytes.starts_with("GGUF")) {
    return "it is a GGUF file; use the model's Transformers checkpoint";
  }
  if (bytes.starts_with("<")) return "it looks like a web page; download the file itself";
  return std::nullopt;
}

}  // namespace treadle
