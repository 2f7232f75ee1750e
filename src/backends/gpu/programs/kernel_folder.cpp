#include "backends/gpu/programs/kernel_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/platform/environment.h"
#include "core/platform/files.h"
#include "core/platform/write_file.h"
#include "treadle/error.h"

namespace treadle::gpu::programs {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view heading = "treadle kernel 1\n";
constexpr std::string_view extension = ".kernel";
constexpr size_t digest_length = 16;
constexpr int64_t max_file_bytes = 32 << 20;

std::string file_name(std::string_view key) {
  return digest_of(key).append(extension);
}

// The folder may be one that holds other things.
bool is_file_name(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == digest_length &&
         name.substr(digest_length) == extension;
}

std::string file_of(std::string_view key, std::string_view binary) {
  const std::string contents = fmt::format("{}\n{}{}", key.size(), key, binary);
  return fmt::format("{}{}\n{}", heading, digest_of(contents), contents);
}

void trim(const fs::path& folder, uintmax_t max_bytes) {
  struct File {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  uintmax_t total = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!is_file_name(entry.path().filename().native())) continue;
    const uintmax_t bytes = entry.file_size(error);
    if (error) continue;
    files.push_back({entry.last_write_time(error), bytes, entry.path()});
    total += bytes;
  }
  std::ranges::sort(files, {}, &File::used);
  for (const File& file : files) {
    if (total <= max_bytes) break;
    fs::remove(file.path, error);
    total -= file.bytes;
  }
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

KernelFolder KernelFolder::from_environment() {
  if (const auto chosen = platform::environment_variable("TREADLE_KERNEL_CACHE")) return {*chosen};
  const fs::path caches =
      platform::environment_variable("XDG_CACHE_HOME").value_or(platform::home_folder() / ".cache");
  return {caches.is_absolute() ? caches / "treadle" / "kernels" : fs::path()};
}

std::optional<std::string> KernelFolder::find(std::string_view key) const {
  const fs::path file = path / file_name(key);
  std::error_code ignored;
  if (path.empty() || !fs::is_regular_file(file, ignored)) return std::nullopt;
  std::string bytes;
  try {
    bytes = platform::read_file(file, max_file_bytes);
  } catch (const Error&) {
    return std::nullopt;
  }
  std::string binary = bytes.substr(std::min(bytes.size(), file_of(key, "").size()));
  if (bytes != file_of(key, binary)) return std::nullopt;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return binary;
}

void KernelFolder::keep(std::string_view key, std::string_view binary) const {
  if (path.empty()) return;
  const fs::path file = path / file_name(key);
  try {
    fs::create_directories(path);
    fs::remove(file);  // a link or a pipe would be written through
    platform::write_file(file, file_of(key, binary));
    trim(path, max_bytes);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it is compiled again
  }
}

}  // namespace treadle::gpu::programs
