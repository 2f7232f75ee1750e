#include "text/jinja/formatting.h"

#include "text/jinja/budget.h"
#include "text/jinja/numbers.h"
#include "text/jinja/printing.h"

namespace treadle::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

const Value& value_at(const Items& values, size_t index) {
  if (index >= values.size()) fault("the format needs more than {} values", values.size());
  return values[index];
}

const Value& value_of_field(std::string_view field, const Arguments& arguments) {
  if (field.find_first_of(":!.[{") != npos) unsupported("the format \"{{{}}}\"", excerpt(field));
  if (const auto index = number_spelled_by<size_t>(field)) {
    return value_at(arguments.positional, *index);
  }
  const Value* value = find_member(arguments.named, Text(field));
  if (value == nullptr) fault("the format needs a value for \"{}\"", excerpt(field));
  return *value;
}

}  // namespace

Text format_with_percents(const Text& pattern, const Items& values) {
  const std::string_view bytes = pattern.bytes();
  Text result;
  size_t done = 0;
  size_t used = 0;
  for (size_t mark = bytes.find('%'); mark != npos; mark = bytes.find('%', done)) {
    spend_steps();
    result.append(pattern, done, mark);
    done = mark + 2;
    const std::string_view directive = bytes.substr(mark, 2);
    if (directive == "%%") {
      result.append(pattern, mark, mark + 1);
    } else if (directive == "%s") {
      print(value_at(values, used++), result);
    } else if (directive == "%d" && value_at(values, used).is_whole()) {
      print(values[used++].integer(), result);
    } else {
      unsupported("the format \"{}\"", excerpt(bytes.substr(mark, 5)));
    }
  }
  if (used < values.size()) fault("the format takes {} values, not {}", used, values.size());
  result.append(pattern, done);
  return result;
}

Text format_with_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.bytes();
  spend_steps(bytes.size() / 4);
  Text result;
  size_t done = 0;
  size_t used = 0;
  for (size_t mark = 0; (mark = bytes.find_first_of("{}", done)) != npos;) {
    spend_steps();
    const bool is_doubled = bytes.substr(mark + 1).starts_with(bytes[mark]);
    result.append(pattern, done, is_doubled ? mark + 1 : mark);
    const size_t end = is_doubled ? mark + 1 : bytes.find('}', mark);
    if (end == npos || end == mark) fault("the format has a lone \"{}\"", bytes[mark]);
    done = end + 1;
    if (is_doubled) continue;
    const std::string_view field = bytes.substr(mark + 1, end - mark - 1);
    print(field.empty() ? value_at(arguments.positional, used++) : value_of_field(field, arguments),
          result);
  }
  result.append(pattern, done);
  return result;
}

}  // namespace treadle::jinja
