#include "text/jinja/arguments.h"

#include "text/jinja/budget.h"

namespace treadle::jinja {

Items Arguments::bind(std::initializer_list<Parameter> parameters) const {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  const std::vector<const Value*> given = match(names);
  Items values;
  for (const Parameter& parameter : parameters) {
    const Value* value = given[values.size()];
    if (value == nullptr && !parameter.fallback) {
      fault("\"{}\" needs the argument \"{}\"", callee, parameter.name);
    }
    values.push_back(value != nullptr ? *value : *parameter.fallback);
  }
  return values;
}

std::vector<const Value*> Arguments::match(const std::vector<std::string_view>& names) const {
  if (positional.size() > names.size()) {
    fault("\"{}\" takes at most {} arguments, not {}", callee, names.size(), positional.size());
  }
  spend_steps((1 + names.size()) * (1 + named.size()));
  std::vector<const Value*> given(names.size());
  for (size_t index = 0; index < positional.size(); ++index) given[index] = &positional[index];
  for (const auto& [name, value] : named) {
    size_t index = 0;
    while (index < names.size() && names[index] != name.bytes()) ++index;
    if (index == names.size()) fault("\"{}\" has no argument \"{}\"", callee, name.bytes());
    if (given[index] != nullptr) fault("\"{}\" is given \"{}\" twice", callee, name.bytes());
    given[index] = &value;
  }
  return given;
}

Arguments Arguments::passed_on(size_t index) const {
  if (index >= positional.size()) fault("\"{}\" needs the name of a filter or a test", callee);
  spend_steps(positional.size() + named.size());
  return {excerpt(positional[index].bytes()),
          Items(positional.begin() + static_cast<ptrdiff_t>(index) + 1, positional.end()), named};
}

}  // namespace treadle::jinja
