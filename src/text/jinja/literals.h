#pragma once

#include <string_view>

#include "text/jinja/value.h"

// Strings and numbers as a template spells them, which is as Python does.

namespace treadle::jinja {

struct Literal {
  Value value;
  size_t size = 0;  // of its spelling
};

// `source` starts with a quote.
Literal read_string(std::string_view source);
// `source` starts with a digit. After a dot, as in `rows.0.1`, a number is whole.
Literal read_number(std::string_view source, bool follows_dot);

}  // namespace treadle::jinja
