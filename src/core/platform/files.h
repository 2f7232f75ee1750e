#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "core/storage.h"

namespace treadle::platform {

// These throw NotFoundError or FileError, naming the file and the system's reason.

// Maps a regular file, read-only.
std::shared_ptr<Storage> map_file(const std::filesystem::path& path);

// A file longer than `max_bytes` is a FormatError.
void check_file_size(int64_t bytes, int64_t max_bytes, const std::string& origin);
std::string read_file(const std::filesystem::path& path, int64_t max_bytes);

// Throws the error that fits `error_number`, an errno value: "<path>: cannot <action>: <reason>".
[[noreturn]] void fail_on_file(const std::filesystem::path& path, std::string_view action,
                               int error_number);

}  // namespace treadle::platform
