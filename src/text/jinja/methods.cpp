#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"

// As in Jinja's immutable sandbox, no method changes its object.

namespace treadle::jinja {
namespace {

Value get_member(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"key"}, {"default", Value::none()}});
  const Value* member = find_member(self.members(), given[0]);
  return member != nullptr ? *member : given[1];
}

Value view_members(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  if (arguments.callee == "items") return {Kind::view, pairs_of(self.members())};
  Items items;
  for (const auto& [key, value] : self.members()) {
    items.push_back(arguments.callee == "keys" ? key : value);
  }
  return {Kind::view, std::move(items)};
}

Value copy(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return self;
}

Value count_items(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"value"}});
  int64_t count = 0;
  for (const Value& item : self.items()) count += equal(item, given[0]) ? 1 : 0;
  return count;
}

Value find_item(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({{"value"}});
  for (int64_t index = 0; index < std::ssize(self.items()); ++index) {
    if (equal(self.items()[index], given[0])) return index;
  }
  fault("\"index\" found no such item");
}

Value cycle(const Value& self, const Arguments& arguments) {
  const Items& choices = arguments.positional;
  if (choices.empty()) fault("\"cycle\" needs values to cycle through");
  return choices[self.target<Loop>().index() % choices.size()];
}

constexpr Builtin dict_methods[] = {{"copy", copy},
                                    {"get", get_member},
                                    {"items", view_members},
                                    {"keys", view_members},
                                    {"values", view_members}};
constexpr Builtin list_methods[] = {{"copy", copy}, {"count", count_items}, {"index", find_item}};
constexpr Builtin loop_methods[] = {{"cycle", cycle}};

const Builtin* find_method(const Value& object, std::string_view name) {
  if (object.is(Kind::string)) return find_builtin(string_methods(), name);
  if (object.is(Kind::dict)) return find_builtin(dict_methods, name);
  if (object.is(Kind::list) || object.is(Kind::tuple)) return find_builtin(list_methods, name);
  return object.is(Kind::loop) ? find_builtin(loop_methods, name) : nullptr;
}

}  // namespace

bool has_method(const Value& object, std::string_view name) {
  return find_method(object, name) != nullptr;
}

Value call_method(const Value& object, const Arguments& arguments) {
  if (const Builtin* method = find_method(object, arguments.callee)) {
    return method->call(object, arguments);
  }
  if (object.is(Kind::undefined) || object.is(Kind::none)) {
    object.reject(fmt::format("something with the method \"{}\"", arguments.callee));
  }
  unsupported("the method \"{}\" of {}", arguments.callee, object.description());
}

}  // namespace treadle::jinja
