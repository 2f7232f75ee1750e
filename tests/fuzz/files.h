#pragma once

// Most parsers read several files, so an input is a bundle of them: each is a line "@@ NAME", its
// bytes, and a line end that isn't part of it.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::fuzz {

struct File {
  std::string name;
  std::string bytes;
};
using Files = std::vector<File>;

// Leaves out what precedes the first name, and a file whose name isn't a plain relative path.
Files unbundle(std::string_view input);
std::string bundle(const Files& files);

// Empty if there is no such file.
std::string_view bytes_named(const Files& files, std::string_view name);

// A temporary folder that holds these files and no others, until the next call.
const std::filesystem::path& write_folder(const Files& files);

}  // namespace treadle::fuzz
