#include "text/jinja/loop.h"

#include "text/jinja/budget.h"

namespace treadle::jinja {

Value Loop::attribute(const Value& name) {
  const std::string_view word = name.bytes();
  if (word == "index0") return index_;
  if (word == "index") return index_ + 1;
  if (word == "first") return index_ == 0;
  if (word == "last") return !reaches(index_ + 1);
  if (word == "length") return length();
  if (word == "revindex") return length() - index_;
  if (word == "revindex0") return length() - index_ - 1;
  if (word == "previtem") return item_at(index_ - 1);
  if (word == "nextitem") return item_at(index_ + 1);
  if (word == "depth") return 1;
  if (word == "depth0") return 0;
  return Value::missing(name);
}

bool Loop::reaches(int64_t index) {
  while (std::ssize(kept_) <= index && tried_ < source_.items().size()) {
    spend_steps();
    const Value& candidate = source_.items()[tried_++];
    if (keeps_(candidate)) kept_.push_back(&candidate);
  }
  return index < std::ssize(kept_);
}

Value Loop::item_at(int64_t index) {
  return index >= 0 && reaches(index) ? *kept_[index] : Value();
}

int64_t Loop::length() {
  reaches(INT64_MAX);
  return std::ssize(kept_);
}

}  // namespace treadle::jinja
