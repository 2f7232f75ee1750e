#include "text/jinja/budget.h"

#include <string>

#include "core/errors.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

constexpr size_t max_total_bytes = size_t{96} << 20;  // made, even if freed since
constexpr size_t max_steps = 20'000'000;

// All zero without a budget, so that nothing can be spent.
struct Account {
  std::string_view origin;
  int line = 0;
  int depth = 0;
  size_t steps_left = 0;
  size_t bytes_left = 0;
};

constinit thread_local Account account;

std::string place() {
  if (account.line == 0) return std::string(account.origin);
  return fmt::format("{}, line {}", account.origin, account.line);
}

}  // namespace

Budget::Budget(std::string_view origin) {
  account = {.origin = origin, .steps_left = max_steps, .bytes_left = max_total_bytes};
}

Budget::~Budget() {
  account = {};
}

void spend_steps(size_t count) {
  if (count > account.steps_left) fail_on_limit(max_steps, "steps");
  account.steps_left -= count;
}

void spend_reading(size_t bytes) {
  spend_steps(1 + bytes / 32);
}

void spend_bytes(size_t count) {
  if (count > account.bytes_left) fail_on_limit(max_total_bytes, "bytes made in all");
  account.bytes_left -= count;
}

Descent::Descent() {
  spend_steps();
  if (account.depth == max_depth) fail_on_limit(max_depth, "levels of operations and calls");
  ++account.depth;
}

Descent::~Descent() {
  --account.depth;
}

void set_line(int line) {
  account.line = line;
}

void fail_here(std::string_view complaint) {
  fail<ArgumentError>("{}: {}", place(), complaint);
}

void fail_on_limit(size_t limit, std::string_view unit) {
  fault("the limit of {} {} is exceeded; use a simpler template or a shorter chat", limit, unit);
}

void fail_on_construct(std::string_view construct) {
  fail<UnsupportedError>("{}: {} is not supported; give a chat_template that does without it",
                         place(), construct);
}

std::string_view excerpt(std::string_view text) {
  text = text.substr(0, 1000);
  return text.substr(0, find_invalid_utf8(text));
}

}  // namespace treadle::jinja
