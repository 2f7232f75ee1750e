#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "text/jinja/budget.h"

namespace treadle::jinja {
namespace {

bool is_one_of(std::string_view spelling, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), spelling) != choices.end();
}

// 0 for what is no arithmetic operator. All of them bind to the left, even `**`.
int precedence_of(std::string_view sign) {
  if (sign == "**") return 4;
  if (is_one_of(sign, {"*", "/", "//", "%"})) return 3;
  return sign == "~" ? 2 : is_one_of(sign, {"+", "-"}) ? 1 : 0;
}

Node with_first(Node parent, Node child) {
  parent.add_first(std::move(child));
  return parent;
}

}  // namespace

ExpressionParser::Level::Level(ExpressionParser& parser) : nesting_(parser.nesting_) {
  if (nesting_ == max_nesting) fail_on_limit(max_nesting, "levels of brackets and blocks");
  ++nesting_;
}

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++position_;
  set_line(token.line);
  return token;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (!sees(spelling)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) fail_expecting(fmt::format("\"{}\"", spelling));
}

void ExpressionParser::fail_expecting(std::string_view what) const {
  const Token& token = peek();
  set_line(token.line);
  if (token.type == Token::Type::end) fault("expected {}, not the end of the template", what);
  if (token.spelling.empty()) token.value.reject(what);
  fault("expected {}, not \"{}\"", what, token.spelling);
}

Node ExpressionParser::start(Form form, Value value) const {
  return {form, peek().line, std::move(value)};
}

Node ExpressionParser::named(Form form) {
  if (peek().type != Token::Type::name) fail_expecting("a name");
  const Token& token = next();
  return {form, token.line, Text(token.spelling)};
}

Node ExpressionParser::expression(bool with_choice) {
  const Level level(*this);
  Node node = logic("or");
  while (with_choice && accept("if")) {
    Node choice = start(Form::choice);
    choice.add(logic("or"));
    choice.add(std::move(node));
    choice.add(accept("else") ? expression() : start(Form::constant));
    node = std::move(choice);
  }
  return node;
}

Node ExpressionParser::expressions(bool with_choice) {
  return one_or_tuple([&] { return expression(with_choice); });
}

Node ExpressionParser::one_or_tuple(FunctionRef<Node()> read) {
  Node first = read();
  if (!sees(",")) return first;
  Node tuple = with_first(start(Form::tuple), std::move(first));
  while (accept(",") && !is_one_of(peek().spelling, {")", "%}", "}}", "in"})) tuple.add(read());
  return tuple;
}

void ExpressionParser::separated(std::string_view closer, FunctionRef<void()> read) {
  while (!sees(closer)) {
    read();
    if (!accept(",")) break;
  }
  expect(closer);
}

Node ExpressionParser::logic(std::string_view word) {
  const auto operand = [&] { return word == "or" ? logic("and") : negation(); };
  Node node = operand();
  while (sees(word)) {
    node = with_first(named(Form::logic), std::move(node));
    node.add(operand());
  }
  return node;
}

Node ExpressionParser::negation() {
  if (!sees("not")) return comparisons();
  const Level level(*this);
  Node node = named(Form::negation);
  node.add(negation());
  return node;
}

Node ExpressionParser::comparisons() {
  Node chain = start(Form::comparisons);
  chain.add(arithmetic(1));
  while (true) {
    const bool is_not_in = sees("not") && peek(1).spelling == "in";
    if (!is_not_in && !is_one_of(peek().spelling, {"==", "!=", "<", "<=", ">", ">=", "in"})) break;
    Node link = start(Form::comparison, Text(is_not_in ? "not in" : peek().spelling));
    accept("not");
    next();
    link.add(arithmetic(1));
    chain.add(std::move(link));
  }
  return std::move(chain.children.size() == 1 ? chain.children[0] : chain);
}

Node ExpressionParser::arithmetic(int lowest_precedence) {
  Node node = unary(/*with_filters=*/true);
  while (precedence_of(peek().spelling) >= lowest_precedence) {
    node = with_first(start(Form::arithmetic, Text(peek().spelling)), std::move(node));
    node.add(arithmetic(precedence_of(next().spelling) + 1));
  }
  return node;
}

Node ExpressionParser::unary(bool with_filters) {
  Node node;
  if (sees("-") || sees("+")) {
    const Level level(*this);
    node = start(Form::sign, Text(next().spelling));
    node.add(unary(/*with_filters=*/false));
  } else {
    node = postfix(primary());
  }
  while (with_filters && (sees("|") || sees("is"))) {
    node = accept("|") ? with_first(filter(), std::move(node)) : test(std::move(node));
  }
  return node;
}

Node ExpressionParser::primary() {
  if (peek().type == Token::Type::name) {
    Node node = named(Form::variable);
    const std::string_view name = node.name();
    if (name == "true" || name == "True") return {Form::constant, node.line, true};
    if (name == "false" || name == "False") return {Form::constant, node.line, false};
    if (name == "none" || name == "None") return {Form::constant, node.line, Value::none()};
    return node;
  }
  if (peek().type != Token::Type::literal) return brackets();
  if (peek().value.is_number()) return start(Form::constant, next().value);
  Text text;
  while (peek().type == Token::Type::literal && peek().value.is(Kind::string)) {
    text.append(next().value.text());
  }
  return start(Form::constant, std::move(text));
}

Node ExpressionParser::brackets() {
  Node node = start(sees("[") ? Form::list : sees("{") ? Form::dict : Form::tuple);
  if (accept("[")) {
    separated("]", [&] { node.add(expression()); });
  } else if (accept("{")) {
    separated("}", [&] {
      node.add(expression());
      expect(":");
      node.add(expression());
    });
  } else {
    if (!accept("(")) fail_expecting("a value");
    if (!sees(")")) node = expressions();
    expect(")");
  }
  return node;
}

Node ExpressionParser::postfix(Node node) {
  while (true) {
    if (accept("[")) {
      node = subscript(std::move(node));
    } else if (sees("(")) {
      node = with_first(start(Form::call), std::move(node));
      add_arguments(node);
    } else if (!accept(".")) {
      return node;
    } else if (peek().value.is(Kind::integer)) {
      node = with_first(start(Form::item), std::move(node));
      node.add(primary());
    } else {
      node = with_first(named(Form::attribute), std::move(node));
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  if (sees("]")) fail_expecting("an index");
  const auto bound = [&] {
    return sees(":") || sees("]") ? start(Form::constant, Value::none()) : expression();
  };
  Node node = with_first(start(Form::item), std::move(object));
  node.add(bound());
  if (accept(":")) {
    node.form = Form::slice;
    node.add(bound());
    accept(":");
    node.add(bound());
  }
  if (sees(",")) unsupported("a subscript with a comma");
  expect("]");
  return node;
}

Node ExpressionParser::filter() {
  Node node = named(Form::filter);
  if (sees("(")) add_arguments(node);
  return node;
}

Node ExpressionParser::test(Node subject) {
  expect("is");
  const bool is_negated = accept("not");
  Node node = with_first(named(Form::test), std::move(subject));
  const bool sees_value = peek().type == Token::Type::literal || sees("[") || sees("{") ||
                          (peek().type == Token::Type::name &&
                           !is_one_of(peek().spelling, {"and", "or", "if", "else", "is"}));
  if (sees("(")) {
    add_arguments(node);
  } else if (sees_value) {
    node.add(postfix(primary()));
  }
  if (!is_negated) return node;
  return with_first(start(Form::negation), std::move(node));
}

void ExpressionParser::add_arguments(Node& node) {
  expect("(");
  separated(")", [&] {
    if (sees("*") || sees("**")) {
      Node unpacking = start(Form::unpacking, Text(next().spelling));
      unpacking.add(expression());
      return node.add(std::move(unpacking));
    }
    if (peek(1).spelling != "=") return node.add(expression());
    Node keyword = named(Form::keyword);
    expect("=");
    keyword.add(expression());
    node.add(std::move(keyword));
  });
}

}  // namespace treadle::jinja
