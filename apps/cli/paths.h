#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace treadle::cli {

// The same for every way to name a file, whether it exists yet or not.
std::filesystem::path identity_of(const std::filesystem::path& path);

// Throws unless `output` is a place for a file, and none of `others`. Called first, so that a
// mistake costs no work, and no file that was meant to be read.
void require_writable(const std::filesystem::path& output, const std::vector<std::string>& others);

}  // namespace treadle::cli
