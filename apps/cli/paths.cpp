#include "paths.h"

#include "core/errors.h"

namespace treadle::cli {

namespace fs = std::filesystem;

fs::path identity_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved;
}

void require_writable(const fs::path& output, const std::vector<std::string>& others) {
  std::error_code ignored;
  if (fs::is_other(output, ignored)) return;  // a device or a pipe
  if (fs::is_directory(output, ignored)) fail<FileError>("{}: it is a folder", output.string());
  if (!fs::is_directory(fs::absolute(output).parent_path(), ignored)) {
    fail<NotFoundError>("{}: its folder does not exist", output.string());
  }
  for (const std::string& other : others) {
    if (identity_of(output) != identity_of(other)) continue;
    fail<ArgumentError>("{} is named twice, and would be overwritten", output.string());
  }
}

}  // namespace treadle::cli
