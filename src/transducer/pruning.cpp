// Choosing the cells that the pruned loss scores.

#include <algorithm>
#include <vector>

#include "core/arithmetic.h"
#include "core/thread_pool.h"
#include "ops/layer_checks.h"
#include "transducer/batch.h"
#include "treadle/creation.h"
#include "treadle/indexing.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

// The occupancy of each window of a frame, by its start. One that is no number counts as none.
void add_windows(const float* occupancy, int64_t width, std::span<double> sums) {
  const auto at = [&](int64_t label) -> double {
    return occupancy[label] >= 0 && occupancy[label] <= 2 ? occupancy[label] : 0;
  };
  double sum = 0;
  for (int64_t label = 0; label < width - 1; ++label) sum += at(label);
  for (int64_t start = 0; start < std::ssize(sums); ++start) {
    sum += at(start + width - 1);
    sums[start] += sum;
    sum -= at(start);
  }
}

// There is a path if the first window starts at 0, the last one reaches the end, and each shares a
// label with the next. Of all such sequences, this finds the one with the most occupancy.
std::vector<int64_t> best_starts(const float* occupancy, const Utterance& own, int64_t width) {
  const int64_t choices = std::max<int64_t>(own.labels + 2 - width, 1);
  std::vector<int64_t> starts(own.frames);
  if (choices == 1 || own.frames == 0) return starts;
  std::vector<double> best(own.frames * choices, impossible);
  const auto best_before = [&](int64_t frame, int64_t start) {
    const double* row = &best[(frame - 1) * choices];
    return std::max_element(row + std::max<int64_t>(start - width + 1, 0), row + start + 1);
  };
  best[0] = 0;
  for (int64_t frame = 1; frame < own.frames; ++frame) {
    const std::span row(&best[frame * choices], choices);
    for (int64_t start = 0; start < choices; ++start) row[start] = *best_before(frame, start);
    add_windows(occupancy + frame * own.width, width, row);
  }
  starts.back() = choices - 1;
  for (int64_t frame = own.frames - 1; frame > 0; --frame)
    starts[frame - 1] = best_before(frame, starts[frame]) - &best[(frame - 1) * choices];
  return starts;
}

}  // namespace

Tensor prune_ranges(const Tensor& occupancy, const Tensor& logit_lengths,
                    const Tensor& target_lengths, int64_t width) {
  constexpr std::string_view op = "prune_ranges";
  require_floating(occupancy, op);
  if (occupancy.rank() != 3 || occupancy.size(2) == 0) {
    fail<ArgumentError>("{}: the occupancy must be [batch, frames, labels + 1], not {}", op,
                        occupancy.shape());
  }
  require_positive(op, "width", static_cast<double>(width));
  const Shape& cells = occupancy.shape();
  const auto lengths = [&](std::string_view role, const Tensor& given) {
    Tensor list = host_list(op, role, given, {cells[0]});
    require_values(list, op);
    return list;
  };
  const Tensor frames = lengths("logit_lengths", logit_lengths);
  const Tensor labels = lengths("target_lengths", target_lengths);
  std::vector<Utterance> utterances;
  for (int64_t index = 0; index < cells[0]; ++index) {
    const Utterance& own = utterances.emplace_back(
        Utterance{checked_length(op, "logit_lengths", frames, index, cells[1], "frames"),
                  checked_length(op, "target_lengths", labels, index, cells[2] - 1, "labels"),
                  index * cells[1] * cells[2], cells[2]});
    if (own.frames > 0) width = std::max(width, divide_up(own.labels, own.frames) + 1);
  }
  width = std::min(width, cells[2]);

  const Tensor values = readable(occupancy, DType::float32);
  const Tensor ranges = Tensor::empty({cells[0], cells[1], width}, DType::int64);
  parallel_for(cells[0], [&](int64_t index) {
    const Utterance& own = utterances[index];
    std::vector<int64_t> starts = best_starts(values.data<float>() + own.first_cell, own, width);
    starts.resize(cells[1]);
    int64_t* next = ranges.data<int64_t>() + index * cells[1] * width;
    for (const int64_t start : starts) {
      for (int64_t slot = 0; slot < width; ++slot) *next++ = start + slot;
    }
  });
  return constant(ranges, occupancy.device());
}

Tensor prune(const Tensor& predictor, const Tensor& ranges) {
  constexpr std::string_view op = "prune";
  require_defined(predictor, op);
  require_defined(ranges, op);
  if (predictor.rank() != 3 || ranges.rank() != 3 || ranges.size(0) != predictor.size(0) ||
      !is_integer(ranges.dtype())) {
    fail<ArgumentError>(
        "{}: the predictor's output must be [batch, labels + 1, hidden] and the ranges integers "
        "[batch, frames, width], not {} and {}",
        op, describe(predictor), describe(ranges));
  }
  const Tensor utterances = arange(0, ranges.size(0), 1, DType::int64, ranges.device());
  return index(predictor, {expand_dims(utterances, {1, 2}), ranges});
}

}  // namespace treadle::transducer
