#pragma once

#include <cstdint>

#include "text/jinja/value.h"

namespace treadle::jinja {

// `object.name` prefers a method to a member, and `object[key]` the reverse. What is absent is
// undefined, but the object itself must be defined.
Value attribute_of(const Value& object, const Value& name);
Value item_of(const Value& object, const Value& key);
// `path` is an index, or keys and indices with dots between them, or none for the object itself.
Value item_at_path(const Value& object, const Value& path);

// Each bound is an integer or none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

// How many of start, start + step, ... come before `stop`. The step isn't 0.
uint64_t count_steps(int64_t start, int64_t stop, int64_t step);

}  // namespace treadle::jinja
