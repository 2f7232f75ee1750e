#pragma once

#include <nanobind/nanobind.h>

#include "tasks/tokens/lines.h"

// As conversions.h, for the token-level tasks.
namespace treadle::python {

namespace nb = nanobind;

// Both borrow the functions among `values`, and take the GIL to call them.
tokens::Options token_options(const nb::dict& values, const tokens::TokenModel& model);
tokens::LineFormat line_format(const nb::dict& values);

nb::object results_of(const std::vector<tokens::Hypotheses>& results);
nb::object results_of(const std::vector<tokens::TokenScores>& results);

}  // namespace treadle::python
