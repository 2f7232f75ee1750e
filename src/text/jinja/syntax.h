#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace treadle::jinja {

// The comments list a node's children.
enum class Form {
  constant,
  variable,
  list,         // items
  tuple,        // items
  dict,         // key, value, key, value, ...
  attribute,    // object
  item,         // object, key
  slice,        // object, start, stop, step
  call,         // callee, arguments
  filter,       // subject, arguments
  test,         // subject, arguments
  keyword,      // value: an argument with a name, or a macro's parameter with a default
  unpacking,    // an argument after * or **
  sign,         // operand of + or -
  negation,     // operand of `not`
  arithmetic,   // left, right
  comparisons,  // first operand, then a comparison for each of the others
  comparison,   // right operand
  logic,        // left and right of `and` or `or`
  choice,       // condition, value if true, value if false
  capture,      // block, whose output is the value

  block,       // statements
  output,      // value
  branches,    // condition, block, condition, block, ...
  loop,        // target, source, condition, block, block for `else`
  jump,        // none: `break` or `continue`
  assignment,  // target, value. A target is a variable, a tuple of targets, or an attribute.
  with,        // block, assignments
  macro,       // block, parameters
};

// A tree is at most `max_depth` high.
struct Node {
  Form form = Form::block;
  int line = 0;
  // A constant; or as a string, the name or the sign that the form needs.
  Value value;
  std::vector<Node> children;
  int height = 1;

  std::string_view name() const { return value.bytes(); }
  void add(Node child);
  void add_first(Node child);
};

}  // namespace treadle::jinja
