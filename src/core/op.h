#pragma once

// What an op is to the door, the tape and the recorder.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/inline_vector.h"
#include "core/inputs.h"
#include "core/layout.h"
#include "core/profile/events.h"
#include "treadle/tensor.h"

namespace treadle {

class Backend;
struct Program;

using Outputs = std::span<const Tensor>;
using OutputTypes = InlineVector<TensorType, 4>;

// A bit for each input or output. The highest stands for all from there on.
struct Positions {
  static constexpr uint32_t every = ~uint32_t{0};
  uint32_t bits = 0;

  static constexpr uint32_t bit(size_t index) { return uint32_t{1} << (index < 31 ? index : 31); }
  constexpr bool has(size_t index) const { return (bits & bit(index)) != 0; }
};

// What a gradient rule reads. The tape holds only these, and checks that no write has changed them.
struct Kept {
  Positions inputs;
  Positions outputs;
};

// What a gradient rule is given.
struct Backward {
  Inputs inputs;  // undefined unless kept
  Outputs outputs;
  std::span<const TensorType> input_types;
  // Of each floating-point output, with any strides: zeros if nothing used it.
  std::span<const Tensor> gradients;
  Positions wanted;  // the inputs whose gradients will be used

  const Tensor& gradient() const { return gradients[0]; }
  bool wants(size_t input) const { return wanted.has(input); }
};

class GradientRule {
 public:
  virtual ~GradientRule() = default;

  virtual std::string_view name() const = 0;
  // `wanted` are the inputs that need gradients.
  virtual Kept keeps(Positions /*wanted*/) const { return {.inputs = {Positions::every}}; }
  // One for each input, or fewer; an undefined one stands for zeros. The tape sums each over
  // broadcast axes and converts it to its input's dtype. Rules are written with ops, so they have
  // gradients too; one that calls a backward kernel does so only while GradMode is off.
  virtual Tensors gradients(const Backward& backward) const;

 protected:
  GradientRule() = default;
  GradientRule(const GradientRule&) = default;
  GradientRule& operator=(const GradientRule&) = default;
};

// An op object holds the parameters that aren't tensors.
class Op : public GradientRule {
 public:
  // Throws for bad shapes and dtypes. An op that can be recorded doesn't read values here, and
  // checks them in `run`.
  virtual OutputTypes check(Inputs inputs) const = 0;
  // Where it runs and its outputs lie. By default that is the inputs' device, which they must
  // share, or the CPU if there are none.
  virtual Device device_for(Inputs inputs) const;
  // Outputs are uninitialized, and maybe empty. It may call other ops, which then run at once.
  virtual void run(const Backend& backend, Inputs inputs, Outputs outputs) const = 0;

  // For the tape and the recorder. Null for an op that refers to its caller's memory, which can
  // then be neither recorded nor differentiated.
  virtual std::shared_ptr<const Op> clone() const { return nullptr; }
  // Whether it gives the same outputs for the same inputs.
  virtual bool equals(const Op& /*other*/) const { return false; }
  // Fills in an empty program and returns true, if `run` is nothing else. For the compiler.
  virtual bool lower(Inputs /*inputs*/, Outputs /*outputs*/, Program& /*program*/) const {
    return false;
  }
  // For the profiler, of inputs that passed `check`.
  virtual profile::Work work(Inputs /*inputs*/) const { return {}; }
};

}  // namespace treadle
