#pragma once

#include <memory>
#include <vector>

#include "text/jinja/arguments.h"
#include "text/jinja/syntax.h"

namespace treadle::jinja {

struct Scope;

struct Macro {
  const Node& definition;
  const Scope& scope;  // which owns it
};

// The variables of the template, or of one pass of a loop, call of a macro or captured block.
struct Scope {
  const Scope* outer = nullptr;
  bool is_call = false;
  Members variables;
  std::vector<std::shared_ptr<Macro>> macros;
};

// Walks a template's tree, once. Statements are in renderer.cpp, and expressions in evaluation.cpp.
class Renderer {
 public:
  Text render(const Node& block, Scope& scope);

 private:
  enum class Flow { onward, next_pass, out_of_loop };

  Flow execute(const Node& node, Scope& scope, Text& output);
  Flow run_loop(const Node& node, const Scope& scope, Text& output);
  Flow run_with(const Node& node, const Scope& scope, Text& output);
  Value call_macro(const Macro& macro, Arguments arguments);
  void assign(const Node& target, const Value& value, Scope& scope);

  Value evaluate(const Node& node, const Scope& scope);
  Value evaluate_operation(const Node& node, const Scope& scope);
  Value evaluate_collection(const Node& node, const Scope& scope);
  Value evaluate_comparisons(const Node& node, const Scope& scope);
  Value evaluate_filter_or_test(const Node& node, const Scope& scope);
  Value evaluate_call(const Node& node, const Scope& scope);
  Value call(const Value& callee, Arguments arguments);
  Arguments evaluate_arguments(const Node& node, const Scope& scope);
  Value capture(const Node& block, const Scope& scope);

  // Values only refer to these, so a namespace that holds itself is no cycle.
  std::vector<std::shared_ptr<Members>> namespaces_;
};

}  // namespace treadle::jinja
