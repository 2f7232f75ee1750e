#include <array>
#include <ctime>
#include <string>

#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"

// The global functions of Jinja and of Transformers.

namespace treadle::jinja {
namespace {

Value make_range(const Arguments& arguments) {
  const Items given = arguments.bind({{"start"}, {"stop", Value::none()}, {"step", 1}});
  const bool has_start = arguments.positional.size() > 1;
  const int64_t start = has_start ? given[0].integer() : 0;
  const int64_t step = given[2].integer();
  if (step == 0) fault("the step of a range is 0");
  const uint64_t count = count_steps(start, given[has_start ? 1 : 0].integer(), step);
  if (count > max_range_size) fail_on_limit(max_range_size, "items in a range");
  Items items;
  items.reserve(count);
  while (items.size() < count) {
    items.emplace_back(items.empty() ? start : items.back().integer() + step);
  }
  return {Kind::range, std::move(items)};
}

Value make_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fault("\"{}\" takes one dict at most", arguments.callee);
  Members members;
  for (const Value& source : arguments.positional) {
    const Value pairs =
        source.is(Kind::dict) ? Value(Kind::list, pairs_of(source.members())) : iterate(source);
    for (const Value& pair : pairs.items()) {
      if (pair.items().size() != 2) pair.reject("a key and a value");
      set_member(members, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) set_member(members, name, value);
  return Value(std::move(members));
}

// The local time.
Value format_now(const Arguments& arguments) {
  const Items given = arguments.bind({{"format"}});
  const Text& pattern = given[0].text();
  const std::string_view bytes = pattern.bytes();
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  Text result;
  size_t done = 0;
  for (size_t mark = 0; (mark = bytes.find('%', done)) != std::string_view::npos;) {
    spend_steps(100);  // strftime may read the time zone's file again
    const std::string directive(bytes.substr(mark, bytes.substr(mark).starts_with("%-") ? 3 : 2));
    if (std::string_view("aAbBcCdDeFGhHIjmMpRSTuUVwWxXyY%").find(directive.back()) ==
        std::string::npos) {
      unsupported("the time format \"{}\"", excerpt(directive));
    }
    std::array<char, 256> field{};
    const size_t size = std::strftime(field.data(), field.size(), directive.c_str(), &parts);
    result.append(pattern, done, mark);
    result.append({field.data(), size}, pattern.is_quoted(mark));
    done = mark + directive.size();
  }
  result.append(pattern, done);
  return result;
}

}  // namespace

bool is_function(std::string_view name) {
  // The last three are Jinja's too, so calling one is unsupported and not a fault.
  for (const std::string_view known : {"range", "dict", "namespace", "raise_exception",
                                       "strftime_now", "cycler", "joiner", "lipsum"}) {
    if (name == known) return true;
  }
  return false;
}

Value call_function(const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  if (name == "range") return make_range(arguments);
  if (name == "dict" || name == "namespace") return make_dict(arguments);
  if (name == "strftime_now") return format_now(arguments);
  if (name == "raise_exception") {
    fail_here(excerpt(to_string(arguments.bind({{"message"}})[0]).bytes()));
  }
  unsupported("the function \"{}\"", name);
}

}  // namespace treadle::jinja
