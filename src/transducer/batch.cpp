#include "transducer/batch.h"

#include <array>

#include "ops/layer_checks.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

// Each utterance's lengths, and its place among the cells.
std::vector<Utterance> laid_out(std::string_view op, const Shape& cells, const Lists& lists) {
  const bool packed = cells.rank() == 1;
  std::vector<Utterance> utterances(lists.utterances());
  int64_t used = 0;
  for (int64_t index = 0; index < std::ssize(utterances); ++index) {
    Utterance& own = utterances[index];
    own.frames = checked_length(op, "logit_lengths", lists.logit_lengths, index,
                                cells[packed ? 0 : 1], packed ? "rows of logits" : "frames");
    own.labels = checked_length(op, "target_lengths", lists.target_lengths, index,
                                lists.targets.size(1), "targets in a row");
    own.width = packed ? own.labels + 1 : cells[2];
    if (own.labels >= own.width && !lists.ranges.defined()) {
      fail<ArgumentError>(
          "{}: target_lengths[{}] is {}, which takes {} positions for each frame, but there are {}",
          op, index, own.labels, own.labels + 1, own.width);
    }
    if (packed && own.frames > (cells[0] - used) / own.width) {
      fail<ArgumentError>("{}: utterance {} lies beyond the {} rows of the packed logits", op,
                          index, cells[0]);
    }
    own.first_cell = used;
    used += (packed ? own.frames : cells[1]) * own.width;
  }
  if (used != count_of(cells)) {
    fail<ArgumentError>("{}: the lengths add up to {} rows, but the packed logits have {}", op,
                        used, cells[0]);
  }
  return utterances;
}

void add_targets(const Recipe& recipe, const Tensor& targets, int64_t index, int64_t count,
                 std::vector<int64_t>& all) {
  for (int64_t label = 0; label < count; ++label) {
    const int64_t target = targets.data<int64_t>()[index * targets.size(1) + label];
    if (target < 0 || target >= recipe.alphabet.tokens) {
      fail<IndexError>("{}: targets[{}, {}] is {}, but there are {} tokens", recipe.op, index,
                       label, target, recipe.alphabet.tokens);
    }
    if (recipe.alphabet.is_blank(target)) {
      fail<ArgumentError>("{}: targets[{}, {}] is {}, which is a blank; check the option blank",
                          recipe.op, index, label, target);
    }
    all.push_back(target);
  }
}

void add_starts(std::string_view op, const Tensor& ranges, int64_t index, const Utterance& own,
                std::vector<int64_t>& all) {
  for (int64_t frame = 0; frame < own.frames; ++frame) {
    const int64_t* range = ranges.data<int64_t>() + own.first_cell + frame * own.width;
    if (range[0] < 0 || range[0] > own.labels) {
      fail<IndexError>("{}: ranges[{}, {}] starts at {}, but that utterance has {} labels", op,
                       index, frame, range[0], own.labels);
    }
    for (int64_t slot = 1; slot < own.width; ++slot) {
      if (range[slot] == range[0] + slot) continue;
      fail<ArgumentError>("{}: ranges[{}, {}] must be consecutive, but has {} after {}", op, index,
                          frame, range[slot], range[slot - 1]);
    }
    all.push_back(range[0]);
  }
}

}  // namespace

Tensor host_list(std::string_view op, std::string_view role, const Tensor& integers,
                 const Shape& shape) {
  if (!integers.defined() || !is_integer(integers.dtype())) {
    fail<DTypeError>("{}: {} must be integers, not {}", op, role, describe(integers));
  }
  if (integers.rank() != shape.rank()) {
    fail<ArgumentError>("{}: {} must have {} axes, the first for the batch, not shape {}", op, role,
                        shape.rank(), integers.shape());
  }
  Shape wanted = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0) wanted[axis] = integers.size(axis);
  }
  require_shape(op, role, integers, wanted);
  // A copy, since a loader may refill its own before the backward pass.
  return contiguous(copy(astype(to_device(integers, {}), DType::int64)));
}

int64_t checked_length(std::string_view op, std::string_view role, const Tensor& lengths,
                       int64_t index, int64_t limit, std::string_view things) {
  const int64_t length = lengths.data<int64_t>()[index];
  if (length >= 0 && length <= limit) return length;
  fail<ArgumentError>("{}: {}[{}] is {}, but must be from 0 to {}, the number of {}", op, role,
                      index, length, limit, things);
}

Shape cells_of(const Tensor& rows) {
  return Shape(std::span(rows.shape().begin(), rows.rank() - 1));
}

TensorType per_cell(Shape cells, int64_t values) {
  cells.push_back(values);
  return {cells, DType::float64};
}

Lists Lists::of(std::string_view op, const Shape& cells, const Transcripts& transcripts,
                const Tensor& ranges) {
  const bool packed = cells.rank() == 1;
  if (!packed && cells[2] == 0) {
    fail<ArgumentError>("{}: each frame needs a position more than there are labels, but has 0",
                        op);
  }
  Lists lists;
  lists.targets = host_list(op, "targets", transcripts.targets, {packed ? -1 : cells[0], -1});
  const Shape batch{lists.targets.size(0)};
  lists.logit_lengths = host_list(op, "logit_lengths", transcripts.logit_lengths, batch);
  lists.target_lengths = host_list(op, "target_lengths", transcripts.target_lengths, batch);
  if (ranges.defined()) lists.ranges = host_list(op, "ranges", ranges, cells);
  return lists;
}

Lists Lists::ending(Inputs inputs) {
  const Inputs own = inputs.subspan(inputs.size() - count);
  return {own[0], own[1], own[2], own[3]};
}

Tensors Lists::after(Inputs first) const {
  Tensors all = first.copies();
  all.insert(all.end(), {targets, logit_lengths, target_lengths, ranges});
  return all;
}

Batch::Batch(const Recipe& recipe, const Shape& cells, const Lists& lists, Device device)
    : utterances_(laid_out(recipe.op, cells, lists)), arcs_(recipe.arcs) {
  for (int64_t index = 0; index < std::ssize(utterances_); ++index) {
    Utterance& own = utterances_[index];
    own.first_target = std::ssize(targets_);
    own.first_start = std::ssize(starts_);
    add_targets(recipe, lists.targets, index, own.labels, targets_);
    if (lists.ranges.defined()) add_starts(recipe.op, lists.ranges, index, own, starts_);
  }
  on_device_ = on_host_ = {.alphabet = recipe.alphabet,
                           .arcs = arcs_.data(),
                           .arc_count = std::ssize(arcs_),
                           .utterances = utterances_.data(),
                           .utterance_count = std::ssize(utterances_),
                           .cell_count = count_of(cells),
                           .targets = targets_.data(),
                           .starts = starts_.empty() ? nullptr : starts_.data(),
                           .sigma = recipe.sigma,
                           .delay_penalty = recipe.delay_penalty};
  if (!device.is_cpu()) upload(device);
}

// In one copy. Every table is made of 64-bit words, so they stay aligned.
void Batch::upload(Device device) {
  std::vector<std::byte> bytes;
  const auto add = [&](const auto& table) {
    const auto own = std::as_bytes(std::span(table));
    bytes.insert(bytes.end(), own.begin(), own.end());
    return bytes.size() - own.size();
  };
  const std::array offsets{add(arcs_), add(utterances_), add(targets_), add(starts_)};
  uploaded_ = from_bytes(bytes, {std::ssize(bytes)}, DType::uint8, device);
  const std::byte* first = uploaded_.data();
  on_device_.arcs = reinterpret_cast<const Arc*>(first + offsets[0]);
  on_device_.utterances = reinterpret_cast<const Utterance*>(first + offsets[1]);
  on_device_.targets = reinterpret_cast<const int64_t*>(first + offsets[2]);
  if (!starts_.empty()) on_device_.starts = reinterpret_cast<const int64_t*>(first + offsets[3]);
}

}  // namespace treadle::transducer
