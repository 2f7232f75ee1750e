#include <algorithm>

#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/letters.h"
#include "text/jinja/strings.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

// The arguments of a method that looks for something between two indices.
struct Search {
  Value wanted;
  std::string_view window;
  int64_t start = 0;     // the window's index
  bool is_void = false;  // not even an empty string is found
};

Search search_of(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"sub"}, {"start", Value::none()}, {"end", Value::none()}});
  if (given[1].is(Kind::none) && given[2].is(Kind::none)) return {given[0], self.bytes()};
  const int64_t length = length_of(self);
  const auto place = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    return bound.integer() < 0 ? std::max<int64_t>(bound.integer() + length, 0) : bound.integer();
  };
  const int64_t start = place(given[1], 0);
  const int64_t end = std::min(place(given[2], length), length);
  const std::string_view head = self.bytes().substr(0, offset_of(self.bytes(), end));
  return {given[0], head.substr(offset_of(head, start)), start, start > end};
}

Value has_affix(const Value& self, const Arguments& arguments) {
  const Search search = search_of(self, arguments);
  const Value affixes =
      search.wanted.is(Kind::tuple) ? search.wanted : Value(Kind::tuple, {search.wanted});
  for (const Value& affix : affixes.items()) {
    spend_reading(affix.text().size());
    const bool found = arguments.callee == "startswith" ? search.window.starts_with(affix.bytes())
                                                        : search.window.ends_with(affix.bytes());
    if (found) return !search.is_void;
  }
  return false;
}

Value find_index(const Value& self, const Arguments& arguments) {
  const Search search = search_of(self, arguments);
  const auto find = [&](std::string_view part) {
    return arguments.callee[0] == 'r' ? find_last(search.window, part)
                                      : find_first(search.window, part);
  };
  const size_t offset = find(search.wanted.bytes());
  if (offset != npos && !search.is_void) {
    spend_reading(offset);
    return search.start + count_characters(search.window.substr(0, offset));
  }
  if (arguments.callee.ends_with("index")) {
    fault("\"{}\" found no such substring", arguments.callee);
  }
  return -1;
}

Value count_parts(const Value& self, const Arguments& arguments) {
  const Search search = search_of(self, arguments);
  const std::string_view part = search.wanted.bytes();
  spend_reading(search.window.size());
  if (part.empty()) return search.is_void ? 0 : count_characters(search.window) + 1;
  int64_t count = 0;
  for (size_t from = 0; (from = find_first(search.window, part, from)) != npos;
       from += part.size()) {
    ++count;
  }
  return count;
}

Value strip_ends(const Value& self, const Arguments& arguments) {
  return strip(self.text(), arguments.bind({{"chars", Value::none()}})[0],
               /*left=*/arguments.callee != "rstrip", /*right=*/arguments.callee != "lstrip");
}

Value remove_affix(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"affix"}});
  const std::string_view affix = given[0].bytes();
  spend_reading(affix.size());
  if (arguments.callee == "removeprefix") {
    return self.bytes().starts_with(affix) ? self.text().part(affix.size()) : self;
  }
  return self.bytes().ends_with(affix) ? self.text().part(0, self.text().size() - affix.size())
                                       : self;
}

Value split_parts(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"sep", Value::none()}, {"maxsplit", -1}});
  return {Kind::list,
          split(self.text(), given[0], given[1].integer(), arguments.callee == "rsplit")};
}

Value split_into_lines(const Value& self, const Arguments& arguments) {
  return {Kind::list, split_lines(self.text(), arguments.bind({{"keepends", false}})[0].is_true())};
}

Value partition(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"sep"}});
  const std::string_view separator = given[0].bytes();
  if (separator.empty()) fault("the separator is empty");
  const bool from_right = arguments.callee == "rpartition";
  const Text& text = self.text();
  const size_t begin =
      from_right ? find_last(text.bytes(), separator) : find_first(text.bytes(), separator);
  if (begin == npos) return {Kind::tuple, from_right ? Items{"", "", self} : Items{self, "", ""}};
  const size_t end = begin + separator.size();
  return {Kind::tuple, {text.part(0, begin), text.part(begin, end), text.part(end)}};
}

Value replace_parts(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(self.text(), given[0].bytes(), given[1].text(), given[2].integer());
}

Value join_items(const Value& self, const Arguments& arguments) {
  return join(iterate(arguments.bind({{"iterable"}})[0]).items(), self.text());
}

Value fill_in(const Value& self, const Arguments& arguments) {
  return format_with_braces(self.text(), arguments);
}

template <Case wanted>
Value with_case(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return change_case(self.text(), wanted);
}

Value has_one_case(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return arguments.callee == "islower" ? is_lower_case(self.bytes()) : is_upper_case(self.bytes());
}

template <bool (*passes)(char32_t)>
Value consists_of(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  for (const char32_t code : Characters(self.bytes())) {
    spend_steps();
    if (!passes(code)) return false;
  }
  return self.is_true();
}

constexpr Builtin methods[] = {
    {"capitalize", with_case<Case::capitalized>},
    {"count", count_parts},
    {"endswith", has_affix},
    {"find", find_index},
    {"format", fill_in},
    {"index", find_index},
    {"isalnum", consists_of<is_alphanumeric>},
    {"isalpha", consists_of<is_letter>},
    {"isdigit", consists_of<is_digit>},
    {"islower", has_one_case},
    {"isspace", consists_of<is_python_space>},
    {"isupper", has_one_case},
    {"join", join_items},
    {"lower", with_case<Case::lower>},
    {"lstrip", strip_ends},
    {"partition", partition},
    {"removeprefix", remove_affix},
    {"removesuffix", remove_affix},
    {"replace", replace_parts},
    {"rfind", find_index},
    {"rindex", find_index},
    {"rpartition", partition},
    {"rsplit", split_parts},
    {"rstrip", strip_ends},
    {"split", split_parts},
    {"splitlines", split_into_lines},
    {"startswith", has_affix},
    {"strip", strip_ends},
    {"title", with_case<Case::title>},
    {"upper", with_case<Case::upper>},
};

}  // namespace

std::span<const Builtin> string_methods() {
  return methods;
}

}  // namespace treadle::jinja
