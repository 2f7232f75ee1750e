#include "text/jinja/renderer.h"

#include <span>

#include "text/jinja/budget.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"

namespace treadle::jinja {
namespace {

void define_macro(const Node& node, Scope& scope) {
  scope.macros.push_back(std::make_shared<Macro>(Macro{node, scope}));
  set_member(scope.variables, node.value, Value::reference(Kind::macro, scope.macros.back()));
}

}  // namespace

Text Renderer::render(const Node& block, Scope& scope) {
  Text output;
  execute(block, scope, output);
  return output;
}

Renderer::Flow Renderer::execute(const Node& node, Scope& scope, Text& output) {
  set_line(node.line);
  const Descent descent;
  const std::vector<Node>& children = node.children;
  switch (node.form) {
    case Form::block:
      for (const Node& child : children) {
        if (const Flow flow = execute(child, scope, output); flow != Flow::onward) return flow;
      }
      break;
    case Form::branches:
      for (size_t index = 0; index < children.size(); index += 2) {
        if (evaluate(children[index], scope).is_true()) {
          return execute(children[index + 1], scope, output);
        }
      }
      break;
    case Form::loop:
      return run_loop(node, scope, output);
    case Form::with:
      return run_with(node, scope, output);
    case Form::jump:
      return node.name() == "break" ? Flow::out_of_loop : Flow::next_pass;
    case Form::assignment:
      assign(children[0], evaluate(children[1], scope), scope);
      break;
    case Form::macro:
      define_macro(node, scope);
      break;
    default:
      print(evaluate(children[0], scope), output);
  }
  return Flow::onward;
}

Renderer::Flow Renderer::run_loop(const Node& node, const Scope& scope, Text& output) {
  const Node& target = node.children[0];
  const Node& condition = node.children[2];
  const auto keeps = [&](const Value& item) {
    if (condition.form == Form::constant) return condition.value.is_true();
    Scope trial{&scope};
    assign(target, item, trial);
    return evaluate(condition, trial).is_true();
  };
  const auto loop = std::make_shared<Loop>(evaluate(node.children[1], scope), keeps);
  const Value state = Value::reference(Kind::loop, loop);
  bool finished_a_pass = false;  // in Jinja, only that keeps `else` from running
  while (loop->advance()) {
    Scope pass{&scope};
    assign(target, loop->item(), pass);
    set_member(pass.variables, node.value, state);
    const Flow flow = execute(node.children[3], pass, output);
    if (flow == Flow::out_of_loop) break;
    finished_a_pass = finished_a_pass || flow == Flow::onward;
  }
  Scope otherwise{&scope};
  return finished_a_pass ? Flow::onward : execute(node.children[4], otherwise, output);
}

Renderer::Flow Renderer::run_with(const Node& node, const Scope& scope, Text& output) {
  Scope inner{&scope};
  for (const Node& binding : std::span(node.children).subspan(1)) {
    assign(binding.children[0], evaluate(binding.children[1], scope), inner);
  }
  return execute(node.children[0], inner, output);
}

Value Renderer::call_macro(const Macro& macro, Arguments arguments) {
  const auto parameters = std::span(macro.definition.children).subspan(1);
  std::vector<std::string_view> names;
  for (const Node& parameter : parameters) names.push_back(parameter.name());
  arguments.callee = macro.definition.name();
  const std::vector<const Value*> given = arguments.match(names);
  Scope scope{&macro.scope, /*is_call=*/true};
  for (size_t index = 0; index < parameters.size(); ++index) {
    const Node& parameter = parameters[index];
    set_member(scope.variables, parameter.value,
               given[index] != nullptr ? *given[index] : evaluate(parameter.children[0], scope));
  }
  return render(macro.definition.children[0], scope);
}

void Renderer::assign(const Node& target, const Value& value, Scope& scope) {
  set_line(target.line);
  if (target.form == Form::variable) return set_member(scope.variables, target.value, value);
  if (target.form == Form::attribute) {
    const Value object = evaluate(target.children[0], scope);
    if (!object.is(Kind::name_space)) object.reject("a namespace to assign to");
    return set_member(object.target<Members>(), target.value, value);
  }
  const Value parts = iterate(value);
  if (parts.items().size() != target.children.size()) {
    fault("expected {} values to unpack, not {}", target.children.size(), parts.items().size());
  }
  for (size_t index = 0; index < target.children.size(); ++index) {
    assign(target.children[index], parts.items()[index], scope);
  }
}

}  // namespace treadle::jinja
