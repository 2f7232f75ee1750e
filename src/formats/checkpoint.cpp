#include "formats/checkpoint.h"

#include "core/errors.h"
#include "formats/json.h"
#include "formats/model_folder.h"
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
                          json_quote(name), shard_index_file);
      }
    }
  }
  return checkpoint;
}

Checkpoint open_checkpoint(const fs::path& folder, FileOpener open_file) {
  if (is_present(folder / weights_file)) return open_file(folder / weights_file);
  if (is_present(folder / shard_index_file))
    return open_shards(folder / shard_index_file, open_file);
  fail_without_weights(folder.string(),
                       [&](const std::string& name) { return is_present(folder / name); });
}

Checkpoint open_checkpoint(const fs::path& folder) {
  return open_checkpoint(folder, open_safetensors);
}

}  // namespace treadle
