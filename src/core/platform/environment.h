#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace treadle::platform {

// A variable that is set but empty counts as unset.
std::optional<std::string> environment_variable(const char* name);

// Whether a variable is 1, on, yes or true, in any case.
bool environment_flag(const char* name);

// $HOME, or else the account's home folder. Empty if there is neither.
std::filesystem::path home_folder();

// Looks beside the running executable, then beside the library that holds this code and in the
// `bin` folder of that library's prefix (a virtual environment, say), then on PATH.
std::optional<std::filesystem::path> find_program(std::string_view name);

}  // namespace treadle::platform
