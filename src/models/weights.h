#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "nn/layers.h"

namespace treadle {

// Makes layers from a checkpoint's tensors. A tensor that is missing, or whose shape isn't the
// config's, is a FormatError. A module's name leaves out ".weight" and ".bias".
class Weights {
 public:
  struct Part {
    std::string module;
    int64_t outputs = 0;
    bool needs_bias = false;  // or else it has one if the checkpoint does
  };
  struct Stored {
    bool transposed = false;  // as [inputs, outputs], like GPT-2's
    bool gated = false;
    bool sensitive = false;
  };

  // Names are looked up as they are, and then under `prefix`, which checkpoints with a head add.
  Weights(Checkpoint checkpoint, std::string prefix, WeightType type);

  // For embeddings, heads and convolutions, which lose too much in int4.
  WeightType sensitive_type() const { return type_ == WeightType::int4 ? WeightType::int8 : type_; }
  bool has(const std::string& name) const;
  // As it is in the file.
  Tensor stored(const std::string& name, const Shape& shape) const;
  bool equal(const std::string& name, const std::string& other, const Shape& shape) const;
  // A float32 copy.
  Tensor floats(const std::string& name, const Shape& shape) const;

  PackedWeight table(const std::string& module, int64_t rows, int64_t width) const;
  // The parts stacked into one layer.
  Linear linear(const std::vector<Part>& parts, int64_t inputs, Stored how) const;
  Norm norm(const std::string& module, int64_t width, NormKind kind, float epsilon) const;

 private:
  const Tensor* find(const std::string& name) const;

  Checkpoint checkpoint_;
  std::string prefix_;
  WeightType type_;
};

}  // namespace treadle
