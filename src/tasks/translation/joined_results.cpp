#include "tasks/translation/joined_results.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "text/unicode.h"

namespace treadle {
namespace {

// Chinese and Japanese put no space between sentences.
bool takes_space_after(std::string_view text) {
  const char32_t last = last_character(text).code;
  return (last < 0x3000 || last > 0x9FFF) && (last < 0xFF00 || last > 0xFFEF);
}

template <class T>
void append(const std::vector<T>& part, std::vector<T>& whole) {
  whole.insert(whole.end(), part.begin(), part.end());
}

// One matrix below the other. Along the diagonal, each also has columns of its own.
Tensor stacked(std::span<const Result* const> parts, Tensor Result::* field, bool diagonal) {
  std::vector<Tensor> matrices;
  int64_t rows = 0;
  int64_t columns = 0;
  for (const Result* part : parts) {
    if (!(part->*field).defined()) continue;
    const Tensor& matrix = matrices.emplace_back(part->*field);
    rows += matrix.size(0);
    columns = diagonal ? columns + matrix.size(1) : std::max(columns, matrix.size(1));
  }
  if (matrices.size() <= 1) return matrices.empty() ? Tensor() : matrices.front();
  Tensor all = Tensor::zeros({rows, columns});
  int64_t corner = 0;
  for (const Tensor& matrix : matrices) {
    const int64_t width = matrix.size(1);
    for (int64_t row = 0; row < matrix.size(0); ++row, corner += columns) {
      std::copy_n(matrix.data<float>() + row * width, width, all.data<float>() + corner);
    }
    if (diagonal) corner += width;
  }
  return all;
}

Result hypothesis_of(std::span<const Result> parts, size_t rank, const StopStrings& stop) {
  Result whole;
  std::vector<const Result*> taken;
  for (const Result& best : parts) {
    const size_t own = std::min(rank, best.others.size());
    const Result& part = *taken.emplace_back(own == 0 ? &best : &best.others[own - 1]);
    if (!whole.text.empty() && !part.text.empty() && takes_space_after(whole.text)) {
      whole.text += ' ';
    }
    whole.text += part.text;
    append(part.token_ids, whole.token_ids);
    append(part.log_probs, whole.log_probs);
    append(part.source_ids, whole.source_ids);
    whole.score += part.score;
    whole.usage.preemptions += part.usage.preemptions;
    whole.finish_reason = std::max(whole.finish_reason, part.finish_reason);
    if (const size_t end = stop.find_in(whole.text); end != std::string::npos) {
      whole.text.resize(end);
      break;
    }
  }
  whole.logits = stacked(taken, &Result::logits, false);
  whole.attention = stacked(taken, &Result::attention, true);
  return whole;
}

}  // namespace

Result joined(std::span<const Result> parts, const StopStrings& stop) {
  Result best = hypothesis_of(parts, 0, stop);
  for (const Result& part : parts) {
    while (best.others.size() < part.others.size()) {
      best.others.push_back(hypothesis_of(parts, best.others.size() + 1, stop));
    }
  }
  return best;
}

}  // namespace treadle
