#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace treadle::jinja {

struct Token {
  enum class Type {
    text,     // what lies between tags
    literal,  // a string or a number
    name,
    sign,  // an operator, a bracket, or one of {{ }} {% %}
    end,
  };

  Type type = Type::end;
  int line = 0;
  std::string spelling;  // of a name or a sign
  Value value;           // of a text or a literal
};

// Drops comments, and the white space that Jinja does with trim_blocks and lstrip_blocks. The last
// token is the end.
std::vector<Token> tokenize(std::string_view source);

}  // namespace treadle::jinja
