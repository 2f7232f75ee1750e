#include <span>

#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/renderer.h"

// Operands may lie on other lines, so a node sets its own line again once it has them.

namespace treadle::jinja {
namespace {

Value look_up(const Value& name, const Scope& innermost) {
  bool is_in_call = false;
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
    spend_steps();
    if (const Value* value = find_member(scope->variables, name)) return *value;
    is_in_call = is_in_call || scope->is_call;
  }
  const std::string_view word = name.bytes();
  if (is_function(word)) return {Kind::function, {name}};
  if (is_in_call && (word == "varargs" || word == "kwargs")) unsupported("\"{}\" in a macro", word);
  return Value::missing(name);
}

void unpack(const Value& source, bool as_named, Arguments& arguments) {
  const Value items = iterate(source);
  spend_bytes(items.items().size() * sizeof(Members::value_type));
  if (!as_named) {
    for (const Value& item : items.items()) arguments.positional.push_back(item);
    return;
  }
  for (const auto& member : source.members()) {
    if (member.first.text().size() > max_name_bytes) {
      fail_on_limit(max_name_bytes, "bytes in a name");
    }
    arguments.named.push_back(member);
  }
}

}  // namespace

Value Renderer::evaluate(const Node& node, const Scope& scope) {
  set_line(node.line);
  const Descent descent;
  const std::vector<Node>& children = node.children;
  switch (node.form) {
    case Form::constant:
      return node.value;
    case Form::variable:
      return look_up(node.value, scope);
    case Form::list:
    case Form::tuple:
    case Form::dict:
    case Form::slice:
      return evaluate_collection(node, scope);
    case Form::call:
      return evaluate_call(node, scope);
    case Form::filter:
    case Form::test:
      return evaluate_filter_or_test(node, scope);
    case Form::comparisons:
      return evaluate_comparisons(node, scope);
    case Form::choice:
      return evaluate(children[evaluate(children[0], scope).is_true() ? 1 : 2], scope);
    case Form::capture:
      return capture(children[0], scope);
    default:
      return evaluate_operation(node, scope);
  }
}

Value Renderer::evaluate_operation(const Node& node, const Scope& scope) {
  Value left = evaluate(node.children[0], scope);
  if (node.form == Form::logic) {
    if (left.is_true() == (node.name() == "or")) return left;
    return evaluate(node.children[1], scope);
  }
  const Value right = node.children.size() > 1 ? evaluate(node.children[1], scope) : Value();
  set_line(node.line);
  if (node.form == Form::attribute) return attribute_of(left, node.value);
  if (node.form == Form::item) return item_of(left, right);
  if (node.form == Form::negation) return !left.is_true();
  if (node.form == Form::sign) return negate(node.name() == "-" ? left : negate(left));
  return calculate(node.name(), left, right);
}

Value Renderer::evaluate_collection(const Node& node, const Scope& scope) {
  Items items;
  spend_bytes(node.children.size() * sizeof(Value));
  for (const Node& child : node.children) items.push_back(evaluate(child, scope));
  set_line(node.line);
  if (node.form == Form::slice) return slice_of(items[0], items[1], items[2], items[3]);
  if (node.form != Form::dict) {
    return {node.form == Form::list ? Kind::list : Kind::tuple, std::move(items)};
  }
  Members members;
  for (size_t index = 0; index < items.size(); index += 2) {
    set_member(members, items[index], items[index + 1]);
  }
  return Value(std::move(members));
}

Value Renderer::evaluate_comparisons(const Node& node, const Scope& scope) {
  Value left = evaluate(node.children[0], scope);
  for (const Node& link : std::span(node.children).subspan(1)) {
    Value right = evaluate(link.children[0], scope);
    set_line(link.line);
    if (!compare(link.name(), left, right)) return false;
    left = std::move(right);
  }
  return true;
}

Value Renderer::evaluate_filter_or_test(const Node& node, const Scope& scope) {
  const Value subject = evaluate(node.children[0], scope);
  Arguments arguments = evaluate_arguments(node, scope);
  arguments.callee = node.name();
  if (node.form == Form::test) return apply_test(subject, arguments);
  return apply_filter(subject, arguments);
}

Value Renderer::evaluate_call(const Node& node, const Scope& scope) {
  const Node& head = node.children[0];
  const bool is_attribute = head.form == Form::attribute;
  const Value first = evaluate(is_attribute ? head.children[0] : head, scope);
  Arguments arguments = evaluate_arguments(node, scope);
  if (!is_attribute) return call(first, std::move(arguments));
  arguments.callee = head.name();
  if (!has_method(first, head.name())) {
    const Value member = attribute_of(first, head.value);
    if (!member.is(Kind::undefined)) return call(member, std::move(arguments));
  }
  return call_method(first, arguments);
}

Value Renderer::call(const Value& callee, Arguments arguments) {
  const Descent descent;
  if (callee.is(Kind::macro)) return call_macro(callee.target<Macro>(), std::move(arguments));
  if (!callee.is(Kind::method) && !callee.is(Kind::function)) callee.reject("something to call");
  arguments.callee = callee.items().back().bytes();
  if (callee.is(Kind::method)) return call_method(callee.items().front(), arguments);
  Value result = call_function(arguments);
  if (arguments.callee != "namespace") return result;
  namespaces_.push_back(std::make_shared<Members>(result.members()));
  return Value::reference(Kind::name_space, namespaces_.back());
}

Arguments Renderer::evaluate_arguments(const Node& node, const Scope& scope) {
  Arguments arguments;
  spend_bytes((node.children.size() - 1) * sizeof(Value));
  for (const Node& child : std::span(node.children).subspan(1)) {
    if (child.form == Form::keyword) {
      arguments.named.emplace_back(child.value, evaluate(child.children[0], scope));
    } else if (child.form == Form::unpacking) {
      unpack(evaluate(child.children[0], scope), /*as_named=*/child.name() == "**", arguments);
    } else {
      arguments.positional.push_back(evaluate(child, scope));
    }
  }
  set_line(node.line);
  return arguments;
}

Value Renderer::capture(const Node& block, const Scope& scope) {
  Scope inner{&scope};
  return render(block, inner);
}

}  // namespace treadle::jinja
