#include "fuzz/files.h"

#include <algorithm>

#include "support/scratch.h"

namespace treadle::fuzz {
namespace {

constexpr std::string_view opening = "@@ ";
constexpr std::string_view separator = "\n@@ ";
constexpr size_t max_files = 32;

// It doesn't rely on the library's own check, which is under test.
bool is_plain_path(std::string_view name) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
  return !name.empty() && name.size() < 100 && !name.starts_with('/') &&
         name.find("..") == std::string_view::npos &&
         name.find_first_not_of(allowed) == std::string_view::npos;
}

}  // namespace

Files unbundle(std::string_view input) {
  if (input.ends_with('\n')) input.remove_suffix(1);
  Files files;
  while (!input.empty() && files.size() < max_files) {
    const std::string_view part = input.substr(0, input.find(separator));
    input.remove_prefix(std::min(part.size() + 1, input.size()));
    const size_t line_end = part.find('\n');
    if (!part.starts_with(opening) || line_end == std::string_view::npos) continue;
    const std::string_view name = part.substr(opening.size(), line_end - opening.size());
    if (!is_plain_path(name)) continue;
    files.push_back({std::string(name), std::string(part.substr(line_end + 1))});
  }
  return files;
}

std::string bundle(const Files& files) {
  std::string input;
  for (const auto& [name, bytes] : files) {
    input.append(opening).append(name).append("\n").append(bytes).append("\n");
  }
  return input;
}

std::string_view bytes_named(const Files& files, std::string_view name) {
  const auto found = std::ranges::find(files, name, &File::name);
  return found == files.end() ? std::string_view() : found->bytes;
}

const std::filesystem::path& write_folder(const Files& files) {
  static const testing::ScratchFolder scratch;
  static const std::filesystem::path folder = scratch.path() / "input";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  for (const auto& [name, bytes] : files) {
    // One file's name may be another's folder. The later one is then missing.
    std::error_code ignored;
    std::filesystem::create_directories((folder / name).parent_path(), ignored);
    std::ofstream(folder / name, std::ios::binary) << bytes;
  }
  return folder;
}

}  // namespace treadle::fuzz
