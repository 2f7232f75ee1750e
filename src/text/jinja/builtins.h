#pragma once

#include <span>
#include <string_view>

#include "text/jinja/arguments.h"

// What a template can call. The name is always `arguments.callee`, and one that isn't known is an
// UnsupportedError.

namespace treadle::jinja {

Value apply_filter(const Value& subject, const Arguments& arguments);
bool apply_test(const Value& subject, const Arguments& arguments);

bool has_method(const Value& object, std::string_view name);
Value call_method(const Value& object, const Arguments& arguments);

// "namespace" gives a dict, from which the renderer makes one.
bool is_function(std::string_view name);
Value call_function(const Arguments& arguments);

// A row in a table of filters or methods.
struct Builtin {
  std::string_view name;
  Value (*call)(const Value& subject, const Arguments& arguments);
};

// Null if there is none.
inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

std::span<const Builtin> number_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> string_methods();

}  // namespace treadle::jinja
