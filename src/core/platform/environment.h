#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::platform {

// A variable that is set but empty counts as unset.
std::optional<std::string> environment_variable(const char* name);

// Whether a variable is 1, on, yes or true, in any case.
bool environment_flag(const char* name);

// $HOME, or else the account's home folder. Empty if there is neither.
std::filesystem::path home_folder();

// Where the libraries that are loaded on demand lie: beside the running executable or the library
// that holds this code, in the `lib` beside those folders, or where the dynamic loader looks.
std::vector<std::filesystem::path> library_folders();

// Looks beside the running executable, then beside the library that holds this code and in the
// `bin` folder of that library's prefix (a virtual environment, say), then on PATH.
std::optional<std::filesystem::path> find_program(std::string_view name);

}  // namespace treadle::platform
