#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace treadle::jinja {

// `sign` is one of + - * / // % ** ~.
Value calculate(std::string_view sign, const Value& left, const Value& right);
Value negate(const Value& value);

// `sign` is one of == != < <= > >=, "in" or "not in".
bool compare(std::string_view sign, const Value& left, const Value& right);
// The indices of `keys` in the order of a stable sort.
std::vector<size_t> sorted_order(const Items& keys, bool descending);

[[noreturn]] void fail_on_overflow();

}  // namespace treadle::jinja
