#include <cmath>
#include <optional>

#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace treadle::jinja {
namespace {

// The number that all of `text` spells, white space aside.
template <class Number>
std::optional<Number> read_number(std::string_view text) {
  spend_steps(text.size());
  text = without_trailing_space(without_leading_space(text));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return number_spelled_by<Number>(text);
}

std::optional<double> real_in(const Value& value) {
  if (value.is(Kind::string)) return read_number<double>(value.bytes());
  if (value.is_number() || value.is(Kind::undefined)) return value.real();
  return std::nullopt;
}

Value as_float(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"default", 0.0}});
  const std::optional<double> number = real_in(subject);
  return number ? *number : given[0];
}

Value as_integer(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"default", 0}, {"base", 10}});
  if (given[1].integer() != 10) unsupported("the filter \"int\" with a base");
  if (subject.is_whole()) return subject.integer();
  if (subject.is(Kind::string)) {
    if (const auto whole = read_number<int64_t>(subject.bytes())) return *whole;
  }
  const std::optional<double> number = real_in(subject);
  if (!number || !std::isfinite(*number)) return given[0];
  if (std::abs(*number) >= 0x1p63) fail_on_overflow();
  return static_cast<int64_t>(*number);
}

Value absolute(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  const Value negated = negate(subject);
  return std::signbit(subject.real()) ? negated : negate(negated);
}

Value round_number(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"precision", 0}, {"method", "common"}});
  const int64_t digits = given[0].integer();
  if (digits < 0 || digits > 22) unsupported("the filter \"round\" with {} digits", digits);
  const std::string_view method = given[1].bytes();
  if (method == "common") {
    if (subject.is_whole()) return subject.integer();
    // The decimal digits decide, as in Python.
    spend_steps(std::abs(subject.real()) < 1e15 ? 32 : 1024);
    return read_number<double>(fmt::format("{:.{}f}", subject.real(), digits)).value_or(NAN);
  }
  if (method != "ceil" && method != "floor") {
    fault("\"round\" has no method \"{}\"", excerpt(method));
  }
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double scaled = subject.real() * scale;
  return ((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) + 0.0) / scale;  // never -0
}

constexpr Builtin filters[] = {
    {"abs", absolute}, {"float", as_float}, {"int", as_integer}, {"round", round_number}};

}  // namespace

std::span<const Builtin> number_filters() {
  return filters;
}

}  // namespace treadle::jinja
