#include <string>

#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/values.h"

namespace treadle {
namespace {

constexpr int64_t max_printed_elements = 1000;
constexpr int64_t printed_at_each_end = 3;

std::string element_text(const Tensor& x) {
  const Scalar value = item(x);
  if (x.dtype() == DType::float32) return fmt::format("{}", value.as<float>());
  if (x.dtype() == DType::float16) return fmt::format("{:.4g}", value.as<float>());
  if (x.dtype() == DType::bfloat16) return fmt::format("{:.3g}", value.as<float>());
  return to_string(value);
}

// `budget` is how many more elements may be shown.
void append_values(const Tensor& x, bool shortened, int depth, int64_t& budget, std::string& text) {
  if (x.rank() == 0) {
    text += element_text(x);
    --budget;
    return;
  }
  const std::string separator =
      x.rank() == 1 ? ", " : "," + std::string(x.rank() - 1, '\n') + std::string(depth + 1, ' ');
  const int64_t size = x.size(0);
  text += '[';
  for (int64_t index = 0; index < size; ++index) {
    if (index > 0) text += separator;
    if (budget == 0) {
      text += "...";
      break;
    }
    if (shortened && index == printed_at_each_end && size > 2 * printed_at_each_end) {
      text += "..." + separator;
      index = size - printed_at_each_end;
    }
    append_values(select(x, 0, index), shortened, depth + 1, budget, text);
  }
  text += ']';
}

}  // namespace

std::string to_string(const Tensor& x) {
  require_values(x, "printing");
  if (x.element_count() == 0) return "[]";
  std::string text;
  int64_t budget = max_printed_elements;
  append_values(stop_gradient(x), x.element_count() > budget, 0, budget, text);
  return text;
}

}  // namespace treadle
