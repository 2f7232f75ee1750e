#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "text/jinja/budget.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

// What a value's data costs beside its contents.
constexpr size_t overhead_bytes = 96;
// Filters make passing copies of a list, which aren't paid for.
constexpr size_t max_items = size_t{1} << 18;

bool equal_members(const Members& left, const Members& right) {
  return left.size() == right.size() &&
         std::all_of(left.begin(), left.end(), [&](const auto& member) {
           const Value* other = find_member(right, member.first);
           return other != nullptr && equal(member.second, *other);
         });
}

}  // namespace

Value::Value(Text text) : kind_(Kind::string) {
  spend_bytes(overhead_bytes);
  data_ = std::make_shared<const Text>(std::move(text));
}

Value::Value(Kind kind, Items items) : kind_(kind) {
  if (items.size() > max_items) fail_on_limit(max_items, "items in a list");
  spend_bytes(overhead_bytes + items.size() * sizeof(Value));
  for (const Value& item : items) enclose(item);
  data_ = std::make_shared<const Items>(std::move(items));
}

Value::Value(Members members) : kind_(Kind::dict) {
  spend_bytes(overhead_bytes + members.size() * sizeof(Members::value_type));
  for (const auto& [key, value] : members) {
    enclose(key);
    enclose(value);
  }
  data_ = std::make_shared<const Members>(std::move(members));
}

void Value::enclose(const Value& inner) {
  if (inner.nesting_ == max_nesting) fail_on_limit(max_nesting, "levels of lists and dicts");
  nesting_ = std::max(nesting_, inner.nesting_ + 1);
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::missing(const Value& name) {
  Value value;
  if (name.is(Kind::string)) value.data_ = name.data_;
  return value;
}

Value Value::reference(Kind kind, const std::shared_ptr<void>& target) {
  spend_bytes(2 * overhead_bytes);
  Value value;
  value.kind_ = kind;
  value.data_ = std::make_shared<const std::weak_ptr<void>>(target);
  return value;
}

void* Value::locate_target() const {
  void* target = static_cast<const std::weak_ptr<void>*>(data_.get())->lock().get();
  if (target == nullptr) unsupported("using {} after the end of its block", description());
  return target;
}

bool Value::is_true() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return real() != 0;
  if (is(Kind::string)) return text().size() > 0;
  if (is(Kind::dict)) return !members().empty();
  return !has_items() || is(Kind::generator) || !items().empty();
}

Value Value::as_safe() const {
  Value value = *this;
  value.safe_ = true;
  return value;
}

int64_t Value::integer() const {
  if (!is_whole()) reject("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) reject("a number");
  return is_whole() ? static_cast<double>(integer_) : real_;
}

const Text& Value::text() const {
  if (!is(Kind::string)) reject("a string");
  return *static_cast<const Text*>(data_.get());
}

const Items& Value::items() const {
  if (!has_items() && !is(Kind::method) && !is(Kind::function)) reject("a list");
  return *static_cast<const Items*>(data_.get());
}

const Members& Value::members() const {
  if (!is(Kind::dict)) reject("a dict");
  return *static_cast<const Members*>(data_.get());
}

std::string_view Value::description() const {
  static constexpr std::array descriptions{"an undefined value",
                                           "none",
                                           "a boolean",
                                           "an integer",
                                           "a float",
                                           "a string",
                                           "a list",
                                           "a tuple",
                                           "a range",
                                           "a view of a dict",
                                           "a generator",
                                           "a dict",
                                           "a method",
                                           "a function",
                                           "a macro",
                                           "a loop",
                                           "a namespace"};
  return descriptions[static_cast<size_t>(kind_)];
}

void Value::reject(std::string_view expected) const {
  if (is(Kind::undefined) && data_) {
    fault("\"{}\" is undefined", excerpt(static_cast<const Text*>(data_.get())->bytes()));
  }
  fault("expected {}, not {}", expected, description());
}

bool equal(const Value& left, const Value& right) {
  spend_steps();
  if (left.is_whole() && right.is_whole()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.shares_data_with(right)) return true;
  if (left.is(Kind::string)) {
    if (left.text().size() != right.text().size()) return false;
    spend_reading(left.text().size());
    return left.bytes() == right.bytes();
  }
  if (left.is(Kind::dict)) return equal_members(left.members(), right.members());
  if (!left.has_items() || left.is(Kind::generator)) return false;
  return std::equal(left.items().begin(), left.items().end(), right.items().begin(),
                    right.items().end(), equal);
}

const Value* find_member(const Members& members, const Value& key) {
  for (const auto& member : members) {
    if (equal(member.first, key)) return &member.second;
  }
  return nullptr;
}

void set_member(Members& members, const Value& key, const Value& value) {
  for (auto& member : members) {
    if (!equal(member.first, key)) continue;
    member.second = value;
    return;
  }
  spend_bytes(sizeof(Members::value_type));
  members.emplace_back(key, value);
}

Value iterate(const Value& value) {
  if (value.has_items()) return value;
  Items items;
  if (value.is(Kind::string)) {
    for (size_t begin = 0, end = 0; begin < value.text().size(); begin = end) {
      end += first_character(value.bytes().substr(begin)).size;
      items.emplace_back(value.text().part(begin, end));
    }
  } else if (value.is(Kind::dict)) {
    for (const auto& member : value.members()) items.push_back(member.first);
  } else if (!value.is(Kind::undefined)) {
    value.reject("something to loop over");
  }
  return {Kind::list, std::move(items)};
}

Items pairs_of(const Members& members) {
  Items pairs;
  for (const auto& [key, value] : members) pairs.emplace_back(Kind::tuple, Items{key, value});
  return pairs;
}

int64_t length_of(const Value& value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::dict)) return std::ssize(value.members());
  if (value.has_items()) return std::ssize(value.items());
  if (!value.is(Kind::string)) value.reject("something with a length");
  spend_reading(value.text().size());
  return count_characters(value.bytes());
}

}  // namespace treadle::jinja
