#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace treadle::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // without one, the argument is required
};

// Of a call to a filter, a test, a method, a function or a macro.
struct Arguments {
  std::string_view callee;
  Items positional;
  Members named;

  // A value for each parameter, by Python's rules.
  Items bind(std::initializer_list<Parameter> parameters) const;
  // The same, with null for those that are not given.
  std::vector<const Value*> match(const std::vector<std::string_view>& names) const;
  void expect_none() const { match({}); }
  // For the filter or test that the positional argument at `index` names: those after it.
  Arguments passed_on(size_t index) const;
};

}  // namespace treadle::jinja
