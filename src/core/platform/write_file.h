#pragma once

#include <filesystem>
#include <string_view>

#include "core/function_ref.h"

namespace treadle::platform {

// Writes a new file in the same folder, flushes it to disk and renames it, so that `path` holds
// either what it held before or all of `bytes`. On Linux's usual file systems the new file has no
// name until it is whole, so even a killed process leaves nothing behind; elsewhere its name is
// hidden. An existing file keeps its permissions, a symbolic link is followed, and a device or pipe
// is written directly. Throws NotFoundError or FileError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

// The same for the pieces that `produce` appends. If it throws, a file is left as it was.
using Append = FunctionRef<void(std::string_view bytes)>;
void write_file(const std::filesystem::path& path, FunctionRef<void(Append append)> produce);

}  // namespace treadle::platform
