#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/function_ref.h"
#include "core/platform/descriptor.h"

namespace treadle::platform {

// Writes under a temporary name in the same folder, flushes to disk and renames, so that `path`
// holds either what it held before or all of `bytes`. An existing file keeps its permissions, a
// symbolic link is followed, and a device or pipe is written directly. Throws NotFoundError or
// FileError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

// The same for the pieces that `produce` appends. If it throws, a file is left as it was.
using Append = FunctionRef<void(std::string_view bytes)>;
void write_file(const std::filesystem::path& path, FunctionRef<void(Append append)> produce);

// Leaves the reason for a failure in errno.
bool write_all(const Descriptor& file, std::string_view bytes);

// A hidden name that no other writer picks.
std::string temporary_name();

}  // namespace treadle::platform
