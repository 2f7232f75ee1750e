#pragma once

#include <filesystem>
#include <string_view>

namespace treadle::platform {

// Writes under a temporary name in the same folder, flushes to disk and renames, so that `path`
// holds either what it held before or all of `bytes`. An existing file keeps its permissions, a
// symbolic link is followed, and a device or pipe is written directly. Throws NotFoundError or
// FileError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace treadle::platform
