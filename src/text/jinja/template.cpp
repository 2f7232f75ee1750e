#include "text/jinja/template.h"

#include <algorithm>

#include "text/jinja/budget.h"
#include "text/jinja/parser.h"
#include "text/jinja/renderer.h"
#include "text/unicode.h"

namespace treadle::jinja {

Template::Template(std::string_view source, std::string origin) : origin_(std::move(origin)) {
  const Budget budget(origin_);
  if (source.size() > max_template_bytes) fail_on_limit(max_template_bytes, "bytes in a template");
  check_utf8(source, origin_);
  const std::vector<Token> tokens = tokenize(source);
  for (const Token& token : tokens) {
    if (token.value.is(Kind::string)) literals_.append(token.value.bytes()) += '\0';
  }
  root_ = parse(tokens);
}

Rendering Template::render(FunctionRef<Members()> make_variables) const {
  const Budget budget(origin_);
  const Scope given{.variables = make_variables()};
  Scope scope{&given};
  const Text output = Renderer().render(root_, scope);
  Rendering rendering{std::string(output.bytes()), std::vector<bool>(output.size())};
  const auto at = [&](size_t offset) {
    return rendering.quoted.begin() + static_cast<ptrdiff_t>(offset);
  };
  for (const auto [begin, end] : output.quoted_spans()) std::fill(at(begin), at(end), true);
  return rendering;
}

}  // namespace treadle::jinja
