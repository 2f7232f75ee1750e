#pragma once

#include "text/jinja/arguments.h"

// Python's two ways of filling in a pattern, without widths, precisions or conversions.

namespace treadle::jinja {

// With %s, %d and %%.
Text format_with_percents(const Text& pattern, const Items& values);
// With {}, {0}, {name}, {{ and }}.
Text format_with_braces(const Text& pattern, const Arguments& arguments);

}  // namespace treadle::jinja
