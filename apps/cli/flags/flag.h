#pragma once

// Flags as plain data, from which parser.cpp makes the parser and the help.

#include <functional>
#include <string>
#include <vector>

namespace treadle::cli {

// Keeps a flag's value, or throws an ArgumentError that says what it expects.
using Store = std::function<void(const std::string& text)>;

struct Flag {
  enum Traits { optional = 0, required = 1, many_values = 2 };

  const char* name;         // such as "-m,--model"; one without dashes is positional
  const char* placeholder;  // for its value in the help; null for a switch
  std::string description;
  Store store;  // a flag that is repeated stores each of its values in turn
  int traits = optional;
};

using Flags = std::vector<Flag>;

// The flags under one heading of a command's help.
struct Section {
  const char* heading;
  Flags flags;
  const char* shown_with = nullptr;  // if set, the help has the section only beside this flag
};

using Sections = std::vector<Section>;

inline constexpr const char* main_heading = "Options";
inline constexpr const char* positional = " ";  // as a placeholder

template <class Field, class Read>
Store into(Field& field, Read read) {
  return [&field, read](const std::string& text) { field = read(text); };
}

inline Flag switch_flag(const char* name, const char* description, bool& field,
                        bool setting = true) {
  return {name, nullptr, description, [&field, setting](const std::string&) { field = setting; }};
}

template <class Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace treadle::cli
