#pragma once

// A monitor that is made here refers to the one that it is made from, which must outlive it.

#include <cstddef>

#include "treadle/options.h"

namespace treadle {

[[noreturn]] void fail_as_cancelled();
// Throws CancelledError if the monitor says so.
void check_cancelled(const Monitor& monitor);

// For a call with no partial results: it cancels by throwing CancelledError.
Monitor throwing(const Monitor& monitor);

// Reports the progress of requests as that of the `inputs` that they came from.
Monitor counting_inputs(const Monitor& monitor, size_t inputs);
// Reports the progress of a part of some work, which follows `before` of `total`.
Monitor as_share(const Monitor& monitor, size_t before, size_t total);

}  // namespace treadle
