#include <optional>

#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

// Jinja's tests, as in `x is defined`.

namespace treadle::jinja {
namespace {

constexpr std::pair<std::string_view, Kind> kind_tests[] = {
    {"undefined", Kind::undefined}, {"none", Kind::none},  {"boolean", Kind::boolean},
    {"integer", Kind::integer},     {"float", Kind::real}, {"string", Kind::string},
    {"mapping", Kind::dict}};

constexpr std::pair<std::string_view, std::string_view> comparisons[] = {
    {"eq", "=="}, {"equalto", "=="},    {"ne", "!="}, {"lt", "<"},  {"lessthan", "<"},
    {"le", "<="}, {"greaterthan", ">"}, {"gt", ">"},  {"ge", ">="}, {"in", "in"}};

// Jinja's undefined value has a length, can be looped over, and has a way to be called.
std::optional<bool> test_type(std::string_view name, const Value& value) {
  if (name == "defined") return !value.is(Kind::undefined);
  for (const auto& [test, kind] : kind_tests) {
    if (name == test) return value.is(kind);
  }
  const Kind kind = value.kind();
  const bool is_sequence = kind == Kind::undefined || kind == Kind::dict ||
                           (kind >= Kind::string && kind <= Kind::range);
  if (name == "number") return value.is_number();
  if (name == "sequence") return is_sequence;
  if (name == "iterable") return is_sequence || value.has_items() || kind == Kind::loop;
  if (name == "callable") {
    return kind == Kind::undefined || (kind >= Kind::method && kind <= Kind::loop);
  }
  return std::nullopt;
}

std::optional<bool> test_alone(std::string_view name, const Value& value) {
  if (name == "true" || name == "false") {
    return value.is(Kind::boolean) && value.is_true() == (name == "true");
  }
  if (name == "odd" || name == "even") {
    return equal(calculate("%", value, 2), name == "odd" ? 1 : 0);
  }
  if (name == "lower") return is_lower_case(to_string(value).bytes());
  if (name == "upper") return is_upper_case(to_string(value).bytes());
  return test_type(name, value);
}

bool is_same(const Value& left, const Value& right) {
  if (left.kind() != right.kind() || left.is(Kind::undefined)) return false;
  return left.is_number() ? equal(left, right) : left.shares_data_with(right);
}

}  // namespace

bool apply_test(const Value& subject, const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  if (const std::optional<bool> result = test_alone(name, subject)) {
    arguments.expect_none();
    return *result;
  }
  const auto other = [&] { return arguments.bind({{"other"}})[0]; };
  for (const auto& [test, sign] : comparisons) {
    if (name == test || name == sign) return compare(sign, subject, other());
  }
  if (name == "divisibleby") return equal(calculate("%", subject, other()), 0);
  if (name == "sameas") return is_same(subject, other());
  unsupported("the test \"{}\"", name);
}

}  // namespace treadle::jinja
