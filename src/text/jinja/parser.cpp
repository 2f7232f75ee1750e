#include "text/jinja/parser.h"

#include <utility>

#include "text/jinja/budget.h"
#include "text/jinja/expression_parser.h"

namespace treadle::jinja {
namespace {

// Each method for a tag starts after the tag's name, and stops before the last `%}`.
class Parser : private ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Node whole() {
    Node node = statements();
    if (accept("{%")) fault("\"{}\" belongs to no open block", next().spelling);
    return node;
  }

 private:
  bool sees_end_of_block() const {
    const std::string_view word = peek(1).spelling;
    return peek().type == Token::Type::end ||
           (sees("{%") && (word.starts_with("end") || word == "else" || word == "elif"));
  }

  Node statements() {
    const Level level(*this);
    Node block = start(Form::block);
    while (!sees_end_of_block()) {
      if (accept("{%")) {
        block.add(tag());
        expect("%}");
      } else if (accept("{{")) {
        block.add(output_of(expressions()));
        expect("}}");
      } else {
        block.add(output_of(start(Form::constant, next().value)));
      }
    }
    return block;
  }

  // From the end of the tag that opens a block to the start of the one that ends it.
  Node body(bool is_in_loop) {
    accept(":");
    expect("%}");
    const bool outer = std::exchange(is_in_loop_, is_in_loop);
    Node block = statements();
    is_in_loop_ = outer;
    accept("{%");
    return block;
  }

  static Node output_of(Node value) {
    Node node{Form::output, value.line};
    node.add(std::move(value));
    return node;
  }

  Node tag() {
    Node word = named(Form::jump);
    const std::string_view name = word.name();
    if (name == "if") return branches();
    if (name == "for") return loop();
    if (name == "set") return assignment();
    if (name == "macro") return macro();
    if (name == "with") return with();
    if (name == "filter") return output_of(capture("endfilter", /*starts_with_filter=*/true));
    if (name == "generation") return output_of(capture("endgeneration"));
    if (name != "break" && name != "continue") unsupported("the tag \"{}\"", name);
    if (!is_in_loop_) unsupported("\"{}\" outside the body of a loop", name);
    return word;
  }

  Node branches() {
    Node node = start(Form::branches);
    do {
      node.add(expressions(/*with_choice=*/false));
      node.add(body(is_in_loop_));
    } while (accept("elif"));
    if (accept("else")) {
      node.add(start(Form::constant, true));
      node.add(body(is_in_loop_));
    }
    expect("endif");
    return node;
  }

  Node loop() {
    Node node = start(Form::loop, "loop");
    node.add(targets());
    expect("in");
    node.add(expressions(/*with_choice=*/false));
    node.add(accept("if") ? expression() : start(Form::constant, true));
    if (accept("recursive")) unsupported("a recursive loop");
    node.add(body(/*is_in_loop=*/true));
    node.add(accept("else") ? body(is_in_loop_) : start(Form::block));
    expect("endfor");
    return node;
  }

  Node targets() {
    const Level level(*this);
    return one_or_tuple([&] {
      if (!accept("(")) return named(Form::variable);
      Node inner = targets();
      expect(")");
      return inner;
    });
  }

  Node assignment() {
    Node node = start(Form::assignment);
    Node target = targets();
    if (target.form == Form::variable && accept(".")) {
      Node attribute = named(Form::attribute);
      attribute.add(std::move(target));
      target = std::move(attribute);
    }
    node.add(std::move(target));
    node.add(accept("=") ? expressions() : capture("endset"));
    return node;
  }

  // A block's output, after the filters in its opening tag.
  Node capture(std::string_view end_word, bool starts_with_filter = false) {
    std::vector<Node> filters;
    if (starts_with_filter) filters.push_back(filter());
    while (accept("|")) filters.push_back(filter());
    Node node = start(Form::capture);
    node.add(body(/*is_in_loop=*/false));
    expect(end_word);
    for (Node& outer : filters) {
      outer.add_first(std::move(node));
      node = std::move(outer);
    }
    return node;
  }

  Node macro() {
    Node node = named(Form::macro);
    expect("(");
    separated(")", [&] {
      Node parameter = named(Form::keyword);
      parameter.add(accept("=") ? expression()
                                : start(Form::constant, Value::missing(parameter.value)));
      node.add(std::move(parameter));
    });
    node.add_first(body(/*is_in_loop=*/false));
    expect("endmacro");
    return node;
  }

  Node with() {
    Node node = start(Form::with);
    while (!sees("%}")) {
      if (!node.children.empty()) expect(",");
      Node binding = start(Form::assignment);
      binding.add(targets());
      expect("=");
      binding.add(expression());
      node.add(std::move(binding));
    }
    node.add_first(body(is_in_loop_));
    expect("endwith");
    return node;
  }

  bool is_in_loop_ = false;
};

}  // namespace

Node parse(const std::vector<Token>& tokens) {
  return Parser(tokens).whole();
}

}  // namespace treadle::jinja
