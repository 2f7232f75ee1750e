#pragma once

#include <filesystem>
#include <string_view>

#include "core/function_ref.h"
#include "core/platform/write_file.h"

namespace treadle::platform {

// A folder that is built under a temporary name and appears only when it is whole. Destroyed before
// `commit`, it leaves nothing behind. Failures are FileErrors that give the final names.
class StagedFolder {
 public:
  // Throws unless `path` is absent or an empty folder.
  static void check_vacant(const std::filesystem::path& path);

  explicit StagedFolder(const std::filesystem::path& path);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  // Makes a file of what `fill` appends, and flushes it to disk. `name` may have folders in it.
  void write(const std::filesystem::path& name, FunctionRef<void(Append append)> fill) const;

  // A folder that exists already may be a mount point or someone's working directory, so it isn't
  // replaced: the files move into it one by one, with `last` at the end.
  void commit(const std::filesystem::path& last) const;

 private:
  void move_entries(const std::filesystem::path& last) const;

  std::filesystem::path path_;  // as the caller gave it
  std::filesystem::path target_;
  std::filesystem::path staging_;  // in the nearest folder that exists, from `target_` upwards
};

}  // namespace treadle::platform
