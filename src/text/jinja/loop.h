#pragma once

#include <cstdint>
#include <vector>

#include "core/function_ref.h"
#include "text/jinja/value.h"

namespace treadle::jinja {

// The state of a `for`, which its body sees as `loop`. As in Jinja, an item is put to the loop's
// condition only once it is needed, so the condition sees what the body has changed.
class Loop {
 public:
  Loop(const Value& source, FunctionRef<bool(const Value& item)> keeps)
      : source_(iterate(source)), keeps_(keeps) {}

  // Moves to the next item, if there is one.
  bool advance() { return reaches(++index_); }
  int64_t index() const { return index_; }
  Value item() { return item_at(index_); }
  // Such as "first" or "index0".
  Value attribute(const Value& name);

 private:
  bool reaches(int64_t index);
  Value item_at(int64_t index);
  int64_t length();

  Value source_;
  FunctionRef<bool(const Value&)> keeps_;
  size_t tried_ = 0;
  std::vector<const Value*> kept_;
  int64_t index_ = -1;
};

}  // namespace treadle::jinja
