#pragma once

#include <optional>

#include "text/jinja/value.h"

// Values as text. What stands for a quoted character is quoted too.

namespace treadle::jinja {

// Python's `str`, except that an undefined value is empty.
void print(const Value& value, Text& output);
Value to_string(const Value& value);

// The arguments of Python's json.dumps. All but the flags are strings.
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<Value> indent;
  Value after_item;
  Value after_key;
};

Text to_json(const Value& value, const JsonStyle& style);

// A safe string, in which HTML's special characters are entities unless it was safe already.
Value escape_html(const Value& value);

}  // namespace treadle::jinja
