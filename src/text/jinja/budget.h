#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string_view>
#include <utility>

// Templates are untrusted, so all work on one is paid for from a budget. The budget belongs to the
// thread: that way no string or list can be made without being counted.

namespace treadle::jinja {

inline constexpr size_t max_template_bytes = size_t{256} << 10;
inline constexpr size_t max_name_bytes = 256;
inline constexpr size_t max_string_bytes = size_t{32} << 20;  // the output is a string too
inline constexpr size_t max_range_size = 100'000;
inline constexpr int max_nesting = 100;  // of brackets and blocks, and of lists and dicts
inline constexpr int max_depth = 500;    // of operations and calls that wait for one another

// Everything in this folder needs one of these to be alive on its thread.
class Budget {
 public:
  // `origin` names the template in errors, and must outlive the budget.
  explicit Budget(std::string_view origin);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();
};

void spend_steps(size_t count = 1);
// For a pass that compares, counts or searches bytes.
void spend_reading(size_t bytes);
void spend_bytes(size_t count);

// One level of `max_depth`, for as long as it lives.
class Descent {
 public:
  Descent();
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent();
};

// The line that errors name from now on.
void set_line(int line);

// An ArgumentError, as is a limit that is exceeded.
[[noreturn]] void fail_here(std::string_view complaint);
[[noreturn]] void fail_on_limit(size_t limit, std::string_view unit);
// An UnsupportedError.
[[noreturn]] void fail_on_construct(std::string_view construct);

template <class... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  fail_here(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  fail_on_construct(fmt::format(format, std::forward<Args>(args)...));
}

// As much of a text as an error should quote.
std::string_view excerpt(std::string_view text);

}  // namespace treadle::jinja
