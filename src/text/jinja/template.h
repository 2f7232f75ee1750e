#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "text/jinja/syntax.h"

namespace treadle::jinja {

struct Rendering {
  std::string text;
  std::vector<bool> quoted;  // for each byte, whether it comes from a quoted string
};

// A parsed Jinja template, with the settings that Transformers gives chat templates. Immutable, and
// safe to share between threads.
//
// A fault in it, or a limit that it exceeds, is an ArgumentError. A construct that this interpreter
// lacks is an UnsupportedError: at once for syntax, and for the rest when it is reached.
class Template {
 public:
  // `origin` names it in errors.
  Template(std::string_view source, std::string origin);

  // The variables are made in a callback because values need the rendering's budget.
  Rendering render(FunctionRef<Members()> make_variables) const;

  // Whether `text` occurs in one of its strings, or between its tags.
  bool spells(std::string_view text) const { return literals_.find(text) != std::string::npos; }

 private:
  std::string origin_;
  std::string literals_;  // with a NUL after each
  Node root_;
};

}  // namespace treadle::jinja
