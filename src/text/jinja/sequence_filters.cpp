#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace treadle::jinja {
namespace {

Items items_in(const Value& subject) {
  const Value all = iterate(subject);
  spend_steps(all.items().size());
  return all.items();
}

// What the items are compared by.
Items keys_of(const Items& items, const Value& path, const Value& case_sensitive) {
  if (path.is(Kind::string) && find_first(path.bytes(), ",") != std::string::npos) {
    unsupported("ordering by several attributes");
  }
  Items keys;
  for (const Value& item : items) {
    const Value key = item_at_path(item, path);
    const bool folds = key.is(Kind::string) && !case_sensitive.is_true();
    keys.push_back(folds ? change_case(key.text(), Case::lower) : key);
  }
  return keys;
}

Value sorted_by(const Items& items, const Items& keys, const Value& descending) {
  Items sorted;
  for (const size_t index : sorted_order(keys, descending.is_true())) {
    sorted.push_back(items[index]);
  }
  return {Kind::list, std::move(sorted)};
}

Value length(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return length_of(subject);
}

Value as_list(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return {Kind::list, items_in(subject)};
}

Value end_item(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  const bool is_first = arguments.callee == "first";
  if (subject.is(Kind::string)) return item_of(subject, is_first ? 0 : -1);
  const Value all = iterate(subject);
  if (all.items().empty()) return {};
  return is_first ? all.items().front() : all.items().back();
}

Value reverse(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  if (subject.is(Kind::string)) return slice_of(subject, Value::none(), Value::none(), -1);
  Items items = items_in(subject);
  std::reverse(items.begin(), items.end());
  return {subject.is(Kind::generator) ? Kind::list : Kind::generator, std::move(items)};
}

Value pairs(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return {Kind::generator, subject.is(Kind::undefined) ? Items() : pairs_of(subject.members())};
}

Value join_items(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"d", ""}, {"attribute", Value::none()}});
  Items items = items_in(subject);
  for (Value& item : items) item = to_string(item_at_path(item, given[1]));
  return join(items, to_string(given[0]).text());
}

Value sum(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"attribute", Value::none()}, {"start", 0}});
  Value total = given[1];
  for (const Value& item : items_in(subject)) {
    total = calculate("+", total, item_at_path(item, given[0]));
  }
  return total;
}

Value sort(const Value& subject, const Arguments& arguments) {
  const Items given =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value::none()}});
  const Items items = items_in(subject);
  Items keys = keys_of(items, given[2], given[1]);
  // Jinja's keys are lists, so two that are equal need have no order.
  for (Value& key : keys) key = Value(Kind::list, {key});
  return sorted_by(items, keys, given[0]);
}

Value sort_pairs(const Value& subject, const Arguments& arguments) {
  const Items given =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  const std::string_view by = given[1].bytes();
  if (by != "key" && by != "value") fault("\"dictsort\" can't sort by \"{}\"", excerpt(by));
  const Items items = pairs_of(subject.members());
  return sorted_by(items, keys_of(items, by == "key" ? 0 : 1, given[0]), given[2]);
}

Value extreme(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"case_sensitive", false}, {"attribute", Value::none()}});
  const Items items = items_in(subject);
  const Items keys = keys_of(items, given[1], given[0]);
  size_t best = 0;
  for (size_t index = 1; index < keys.size(); ++index) {
    if (compare(arguments.callee == "min" ? "<" : ">", keys[index], keys[best])) best = index;
  }
  return items.empty() ? Value() : items[best];
}

Value unique(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({{"case_sensitive", false}, {"attribute", Value::none()}});
  const Items items = items_in(subject);
  const Items keys = keys_of(items, given[1], given[0]);
  Members seen;
  Items kept;
  for (size_t index = 0; index < items.size(); ++index) {
    set_member(seen, keys[index], true);
    if (seen.size() > kept.size()) kept.push_back(items[index]);
  }
  return {Kind::generator, std::move(kept)};
}

Value map(const Value& subject, const Arguments& arguments) {
  Items items = subject.is_true() ? items_in(subject) : Items();
  if (arguments.positional.empty()) {
    const Items given = arguments.bind({{"attribute"}, {"default", Value::none()}});
    for (Value& item : items) {
      item = item_at_path(item, given[0]);
      if (item.is(Kind::undefined) && !given[1].is(Kind::none)) item = given[1];
    }
  } else {
    const Arguments filter = arguments.passed_on(0);
    for (Value& item : items) item = apply_filter(item, filter);
  }
  return {Kind::generator, std::move(items)};
}

// And reject, selectattr and rejectattr.
Value select(const Value& subject, const Arguments& arguments) {
  const size_t paths = arguments.callee.ends_with("attr") ? 1 : 0;
  if (arguments.positional.size() < paths) fault("\"{}\" needs an attribute", arguments.callee);
  const bool has_test = arguments.positional.size() > paths;
  const Arguments test = has_test ? arguments.passed_on(paths) : Arguments();
  Items kept;
  for (const Value& item : subject.is_true() ? items_in(subject) : Items()) {
    const Value tested = paths > 0 ? item_at_path(item, arguments.positional[0]) : item;
    const bool passes = has_test ? apply_test(tested, test) : tested.is_true();
    if (passes == arguments.callee.starts_with("select")) kept.push_back(item);
  }
  return {Kind::generator, std::move(kept)};
}

constexpr Builtin filters[] = {
    {"count", length},      {"dictsort", sort_pairs}, {"first", end_item},
    {"items", pairs},       {"join", join_items},     {"last", end_item},
    {"length", length},     {"list", as_list},        {"map", map},
    {"max", extreme},       {"min", extreme},         {"reject", select},
    {"rejectattr", select}, {"reverse", reverse},     {"select", select},
    {"selectattr", select}, {"sort", sort},           {"sum", sum},
    {"unique", unique},
};

}  // namespace

std::span<const Builtin> sequence_filters() {
  return filters;
}

}  // namespace treadle::jinja
