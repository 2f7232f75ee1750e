#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

// The filters that give text, and the way to all of the others.

namespace treadle::jinja {
namespace {

// From a string, or a number of spaces.
Value indentation_of(const Value& width) {
  return width.is(Kind::string) ? width : calculate("*", " ", width.integer());
}

Value with_default(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"default_value", ""}, {"boolean", false}});
  const bool is_lacking = given[1].is_true() ? !subject.is_true() : subject.is(Kind::undefined);
  return is_lacking ? given[0] : subject;
}

Value as_string(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return to_string(subject);
}

Value as_safe(const Value& subject, const Arguments& arguments) {
  return as_string(subject, arguments).as_safe();
}

Value escape(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return escape_html(subject);
}

// The string method of the filter's name.
Value through_method(const Value& subject, const Arguments& arguments) {
  return call_method(to_string(subject), arguments);
}

Value title(const Value& subject, const Arguments& arguments) {
  return change_case(as_string(subject, arguments).text(), Case::spaced_title);
}

Value trim(const Value& subject, const Arguments& arguments) {
  return strip(to_string(subject).text(), arguments.bind({{"chars", Value::none()}})[0],
               /*left=*/true, /*right=*/true);
}

Value replace_parts(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"old"}, {"new"}, {"count", Value::none()}});
  return replace(to_string(subject).text(), to_string(given[0]).bytes(), to_string(given[1]).text(),
                 given[2].is(Kind::none) ? -1 : given[2].integer());
}

Value fill_in(const Value& subject, const Arguments& arguments) {
  if (!arguments.named.empty()) unsupported("the filter \"format\" with named values");
  return format_with_percents(to_string(subject).text(), arguments.positional);
}

Value indent(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Value indentation = indentation_of(given[0]);
  const Items lines = split_lines(calculate("+", subject, "\n").text(), /*keep_ends=*/false);
  Text result;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) result.append("\n");
    if (is_first ? given[1].is_true() : line.is_true() || given[2].is_true()) {
      result.append(indentation.text());
    }
    result.append(line.text());
  }
  return result;
}

// Transformers' version, which leaves HTML alone.
Value as_json(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"ensure_ascii", false},
                                      {"indent", Value::none()},
                                      {"separators", Value::none()},
                                      {"sort_keys", false}});
  JsonStyle style{.ascii_only = given[0].is_true(), .sort_keys = given[3].is_true()};
  if (!given[1].is(Kind::none)) style.indent = indentation_of(given[1]);
  const Items separators =
      given[2].is(Kind::none) ? Items{style.indent ? "," : ", ", ": "} : iterate(given[2]).items();
  if (separators.size() != 2) fault("\"tojson\" takes two separators, not {}", separators.size());
  style.after_item = separators[0];
  style.after_key = separators[1];
  return to_json(subject, style);
}

constexpr Builtin text_filters[] = {
    {"capitalize", through_method},
    {"d", with_default},
    {"default", with_default},
    {"e", escape},
    {"escape", escape},
    {"format", fill_in},
    {"indent", indent},
    {"lower", through_method},
    {"replace", replace_parts},
    {"safe", as_safe},
    {"string", as_string},
    {"title", title},
    {"tojson", as_json},
    {"trim", trim},
    {"upper", through_method},
};

}  // namespace

Value apply_filter(const Value& subject, const Arguments& arguments) {
  const Descent descent;  // `map` can name itself
  for (const auto table :
       {std::span<const Builtin>(text_filters), sequence_filters(), number_filters()}) {
    if (const Builtin* filter = find_builtin(table, arguments.callee)) {
      return filter->call(subject, arguments);
    }
  }
  unsupported("the filter \"{}\"", arguments.callee);
}

}  // namespace treadle::jinja
