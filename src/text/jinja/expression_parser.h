#pragma once

#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace treadle::jinja {

// Reads tokens, and Jinja's expressions from them.
class ExpressionParser {
 public:
  // One level of `max_nesting`, for as long as it lives.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --nesting_; }

   private:
    int& nesting_;
  };

  // The tokens must outlive the parser.
  explicit ExpressionParser(const std::vector<Token>& tokens) : tokens_(tokens) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  // These look for a name or a sign.
  bool sees(std::string_view spelling) const { return peek().spelling == spelling; }
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  [[noreturn]] void fail_expecting(std::string_view what) const;

  // Both are on the line of the next token. The second takes that token, which must be a name.
  Node start(Form form, Value value = {}) const;
  Node named(Form form);

  // Without `with_choice`, an `if` ends the expression.
  Node expression(bool with_choice = true);
  // The same, or a tuple of them with no parentheses.
  Node expressions(bool with_choice = true);
  // What `read` gives, or a tuple if there are commas.
  Node one_or_tuple(FunctionRef<Node()> read);
  // Reads items with commas between them, up to and with `closer`.
  void separated(std::string_view closer, FunctionRef<void()> read);
  // What follows a `|`. The node lacks its subject.
  Node filter();

 private:
  Node logic(std::string_view word);
  Node negation();
  Node comparisons();
  Node arithmetic(int lowest_precedence);
  Node unary(bool with_filters);
  Node primary();
  Node brackets();
  Node postfix(Node node);
  Node subscript(Node object);
  Node test(Node subject);
  void add_arguments(Node& node);

  const std::vector<Token>& tokens_;
  size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace treadle::jinja
