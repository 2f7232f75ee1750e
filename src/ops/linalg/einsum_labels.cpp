#include "ops/linalg/einsum_labels.h"

#include <algorithm>
#include <string>

#include "ops/checks.h"

namespace treadle {
namespace {

constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view dots = "...";
constexpr int first_letter = Shape::max_rank;

std::string name_of_label(int label) {
  return std::string(label < first_letter ? dots : letters.substr(label - first_letter, 1));
}

class Parser {
 public:
  Parser(std::string_view text, std::string_view op) : text_(text), op_(op) {
    result_.sizes.fill(1);
  }

  Subscripts parse(const Tensors& operands) && {
    std::string compact(text_);
    std::erase(compact, ' ');
    const size_t arrow = compact.find("->");
    std::string_view inputs = std::string_view(compact).substr(0, arrow);
    const auto count = static_cast<size_t>(std::ranges::count(inputs, ',') + 1);
    if (count != operands.size()) refuse("it names {} operands, not {}", count, operands.size());
    if (count > max_subscripted_operands) {
      refuse("there are {} operands, and the limit is {}", count, max_subscripted_operands);
    }
    for (const Tensor& operand : operands) {
      const size_t end = std::min(inputs.find(','), inputs.size());
      add_operand(inputs.substr(0, end), operand);
      inputs.remove_prefix(std::min(end + 1, inputs.size()));
    }
    arrow == std::string::npos ? imply_output() : read_output(compact.substr(arrow + 2));
    if (std::ssize(result_.output) > Shape::max_rank) {
      refuse("the result would have more than {} axes", Shape::max_rank);
    }
    return std::move(result_);
  }

 private:
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail<ArgumentError>("{}: in \"{}\", {}", op_, text_,
                        fmt::format(format, std::forward<Args>(args)...));
  }

  // The axes of "..." line up from the last, as in broadcasting.
  Labels labels_of(std::string_view term, int dotted_axes) const {
    Labels labels;
    const size_t dots_at = term.find(dots);
    for (size_t at = 0; at < term.size(); at += at == dots_at ? dots.size() : 1) {
      if (at == dots_at) {
        for (int left = dotted_axes; left > 0; --left) labels.push_back(first_letter - left);
      } else if (const size_t letter = letters.find(term[at]); letter != std::string_view::npos) {
        labels.push_back(first_letter + static_cast<int>(letter));
      } else {
        refuse("\"{}\" may have only letters and one \"...\"", term);
      }
    }
    return labels;
  }

  void add_operand(std::string_view term, const Tensor& operand) {
    require_defined(operand, op_);
    const int dotted_axes = operand.rank() - static_cast<int>(labels_of(term, 0).size());
    if (dotted_axes < 0 || (dotted_axes > 0 && term.find(dots) == std::string_view::npos)) {
      refuse("\"{}\" doesn't fit the shape {}", term, operand.shape());
    }
    dotted_axes_ = std::max(dotted_axes_, dotted_axes);
    const Labels& labels = result_.operands.emplace_back(labels_of(term, dotted_axes));
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const int label = labels[axis];
      const int64_t size = operand.size(axis);
      const auto first_axis = static_cast<int>(std::ranges::find(labels, label) - labels.begin());
      int64_t& known = result_.sizes[label];
      if (known == 1) known = size;
      const int64_t other = size == 1 || size == known ? operand.size(first_axis) : known;
      if (size != other) {
        refuse("\"{}\" has both the sizes {} and {}", name_of_label(label), other, size);
      }
      ++uses_[label];
    }
  }

  void imply_output() {
    result_.output = labels_of(dots, dotted_axes_);
    for (int label = first_letter; label < label_count; ++label) {
      if (uses_[label] == 1) result_.output.push_back(label);
    }
  }

  void read_output(std::string_view term) {
    result_.output = labels_of(term, dotted_axes_);
    for (const int label : result_.output) {
      if (uses_[label] == 0) refuse("no operand has \"{}\"", name_of_label(label));
      if (std::ranges::count(result_.output, label) > 1) {
        refuse("the result repeats \"{}\"", name_of_label(label));
      }
    }
  }

  std::string_view text_;
  std::string_view op_;
  Subscripts result_;
  std::array<int, label_count> uses_{};
  int dotted_axes_ = 0;
};

}  // namespace

Subscripts parse_subscripts(std::string_view text, const Tensors& operands, std::string_view op) {
  return Parser(text, op).parse(operands);
}

}  // namespace treadle
