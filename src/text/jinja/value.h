#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace treadle::jinja {

// Python's types, as far as a template can tell them apart.
enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  // These hold items.
  list,
  tuple,
  range,
  view,       // of a dict's keys, values or items
  generator,  // which is true even when it is empty
  dict,
  method,    // holds two items: its object and its name
  function,  // holds one item: its name
  // These refer to something that the renderer owns.
  macro,
  loop,
  name_space,
};

class Value;
using Items = std::vector<Value>;
using Members = std::vector<std::pair<Value, Value>>;

// Immutable and cheap to copy. A value owns only older values, to a depth of `max_nesting`, so
// there are no cycles, and recursion over one is bounded.
class Value {
 public:
  Value() = default;  // undefined
  Value(bool value) : kind_(Kind::boolean), integer_(value ? 1 : 0) {}
  Value(int value) : Value(int64_t{value}) {}
  Value(int64_t value) : kind_(Kind::integer), integer_(value) {}
  Value(double value) : kind_(Kind::real), real_(value) {}
  Value(Text text);
  Value(const char* text) : Value(Text(text)) {}
  Value(Kind kind, Items items);
  // No key may come twice.
  explicit Value(Members members);

  static Value none();
  // Undefined. If `name` is a string, errors give it.
  static Value missing(const Value& name);
  // Does not keep `target` alive.
  static Value reference(Kind kind, const std::shared_ptr<void>& target);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_true() const;
  bool shares_data_with(const Value& other) const { return data_ == other.data_; }

  // A string that `escape` leaves alone, and that escapes what is added to it: Jinja's Markup.
  bool is_safe() const { return safe_; }
  Value as_safe() const;

  // For a value of another kind, each of these is an error.
  int64_t integer() const;
  double real() const;
  const Text& text() const;
  std::string_view bytes() const { return text().bytes(); }
  const Items& items() const;
  const Members& members() const;
  template <class Target>
  Target& target() const {
    return *static_cast<Target*>(locate_target());
  }

  // Such as "a string".
  std::string_view description() const;
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  void* locate_target() const;
  void enclose(const Value& inner);

  Kind kind_ = Kind::undefined;
  bool safe_ = false;
  int nesting_ = 0;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<const void> data_;
};

// Python's `==`.
bool equal(const Value& left, const Value& right);

// Null if there is no such key.
const Value* find_member(const Members& members, const Value& key);
void set_member(Members& members, const Value& key, const Value& value);

// What a loop over the value visits, as a value that holds items.
Value iterate(const Value& value);
// The key and value of each member, as tuples.
Items pairs_of(const Members& members);
int64_t length_of(const Value& value);

}  // namespace treadle::jinja
