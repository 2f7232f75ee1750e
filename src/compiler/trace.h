#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/plan.h"
#include "compiler/recorder.h"

namespace treadle::compiler {

// What a recording assumed of an argument.
class Signature {
 public:
  explicit Signature(const Tensor& tensor);
  bool fits(const Tensor& tensor) const;

 private:
  View layout_;
  Device device_;
  bool writable_ = false;
  std::shared_ptr<autograd::Node> node_;  // gradients are found by it, so it must be the same one
};

// One recording of a function, to be replayed on arguments like those that it was made with.
class Trace {
 public:
  // `arguments` are the recorder's stand-ins.
  Trace(Recorder& recorder, const Tensors& arguments, const Tensors& results);

  // The arguments, followed by what the slots that the function reads hold now. Nothing if they
  // aren't like the recorded ones.
  std::optional<Tensors> inputs_for(const Tensors& arguments) const;
  // Nothing, and nothing is run, if an input overlaps other memory and either is written to.
  std::optional<Tensors> replay(const Tensors& inputs) const;

  const Plan& plan() const { return *plan_; }

 private:
  struct Memory {
    int buffer;
    std::shared_ptr<Storage> storage;
  };

  size_t argument_count_;
  std::vector<Signature> signatures_;  // of the inputs
  std::vector<int> input_buffers_;
  std::vector<std::shared_ptr<Slot>> slots_read_;
  std::vector<Memory> captured_;
  std::vector<int> result_buffers_;
  std::vector<View> outputs_;  // the results, and then the slots' new values
  std::vector<std::shared_ptr<Slot>> slots_written_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace treadle::compiler
