#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

// The library's messages speak of its own calls: "input 3", "max_new_tokens". Users of the program
// know files, lines and flags.
namespace treadle::cli {

using Rewording = std::function<std::string(std::string_view message)>;
using FlagName = std::pair<std::string_view, std::string_view>;  // an option, and its flag

// Replaces the options' names with their flags.
std::string with_flag_names(std::string_view message);
std::string with_flag_names(std::string_view message, std::span<const FlagName> names);

// Replaces the first "input N" with `name(N)`.
std::string with_input_named(std::string_view message,
                             const std::function<std::string(int64_t number)>& name);

// Names each input as a line of `file`.
Rewording naming_lines(const std::string& file, int64_t lines_before = 0);

// Runs `work`, passing its warnings and its error through `reword`.
void with_rewording(const Rewording& reword, const std::function<void()>& work);

}  // namespace treadle::cli
