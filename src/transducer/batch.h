#pragma once

// From targets and lengths to the tables that kernels read. Shapes are checked when an op is
// called, and values when it runs.

#include <vector>

#include "ops/door.h"
#include "transducer/recipe.h"

namespace treadle::transducer {

// The last inputs of each op here: contiguous int64 on the CPU, wherever the op runs.
struct Lists {
  static constexpr size_t count = 4;

  // `cells` is [batch, frames, width], or [cells] if they are packed.
  static Lists of(std::string_view op, const Shape& cells, const Transcripts& transcripts,
                  const Tensor& ranges = {});
  static Lists ending(Inputs inputs);
  // Those inputs, and then these.
  Tensors after(Inputs first) const;

  int64_t utterances() const { return logit_lengths.size(0); }

  Tensor targets;
  Tensor logit_lengths;
  Tensor target_lengths;
  Tensor ranges;  // undefined unless the lattices are pruned
};

// Integers of that shape as such a list. A negative size stands for any.
Tensor host_list(std::string_view op, std::string_view role, const Tensor& integers,
                 const Shape& shape);
// Reads one of a list of lengths. `limit` is the count of the `things` that it counts.
int64_t checked_length(std::string_view op, std::string_view role, const Tensor& lengths,
                       int64_t index, int64_t limit, std::string_view things);

// All axes but the last.
Shape cells_of(const Tensor& rows);
// float64 of the cells' shape, with one more axis.
TensorType per_cell(Shape cells, int64_t values);

class Batch {
 public:
  // Throws for a length, a target or a range that doesn't fit.
  Batch(const Recipe& recipe, const Shape& cells, const Lists& lists, Device device = {});
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  const Lattices& on_host() const { return on_host_; }
  const Lattices& on_device() const { return on_device_; }

 private:
  void upload(Device device);

  std::vector<Utterance> utterances_;
  std::vector<int64_t> targets_;
  std::vector<int64_t> starts_;
  std::vector<Arc> arcs_;
  Tensor uploaded_;
  Lattices on_host_;
  Lattices on_device_;
};

// The base of an op that runs where its first input lies.
template <class Self, class Parameters = Recipe>
struct LatticeOp : ValueOp<Self, Parameters> {
  using ValueOp<Self, Parameters>::ValueOp;
  Device device_for(Inputs inputs) const override { return inputs[0].device(); }
};

}  // namespace treadle::transducer
