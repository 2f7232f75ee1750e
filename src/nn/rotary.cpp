#include "nn/rotary.h"

#include <algorithm>

#include "ops/attention.h"
#include "treadle/manipulation.h"

namespace treadle {
namespace {

// Calls `visit(first row, rows, the whole sequence's length)` for each of the step's sequences.
template <class Visit>
void for_each_sequence(const Step& step, const Visit& visit) {
  int64_t row = 0;
  for (const int64_t length : step.lengths) {
    visit(row, length, length);
    row += length;
  }
  for (size_t index = 0; index < step.history.size(); ++index) {
    const KvSpan& span = step.history[index];
    const auto planned = step.planned_lengths.find(index);
    visit(span.first_row, span.rows,
          planned == step.planned_lengths.end() ? span.key_count : planned->second);
  }
}

}  // namespace

Tensor Rotary::angles(const Tensor& positions, const Step& step) const {
  int64_t longest = 0;
  if (longer) {
    for_each_sequence(step, [&](int64_t /*first*/, int64_t /*rows*/, int64_t length) {
      longest = std::max(longest, length);
    });
  }
  if (longest <= reach) return rotary_angles(positions, frequencies, magnitude);
  Tensors parts;
  for_each_sequence(step, [&](int64_t first, int64_t rows, int64_t length) {
    parts.push_back(rotary_angles(slice(positions, 0, first, first + rows),
                                  length > reach ? longer(length) : frequencies, magnitude));
  });
  return parts.size() == 1 ? parts.front() : concat(parts);
}

}  // namespace treadle
