#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "formats/awq.h"
#include "formats/checkpoint.h"
#include "models/model.h"
#include "models/shards.h"

namespace treadle {

inline WeightType default_weight_type(Device device) {
  return device.is_cpu() ? WeightType::int8 : WeightType::float16;
}

// A linear module of a checkpoint, as adapters see it.
struct LinearModule {
  std::string name;
  std::string full_name;  // with the family's prefix, as in a model with a head
  int64_t outputs = 0;
  int64_t inputs = 0;
  bool transposed = false;
};

struct LoadOptions {
  // Unset, it is a converted checkpoint's own, and otherwise the default.
  std::optional<WeightType> type;
  // A converted checkpoint that gathers them all.
  Checkpoint* record = nullptr;
  // Gives a module's update, if it has one. The layer then applies it, unless it is merged into the
  // weights, which a converted checkpoint doesn't allow.
  std::function<std::optional<LowRankUpdate>(const LinearModule& module)> update_for;
  bool merge_updates = false;
  // Where each tensor goes once the CPU has packed it. Updates that aren't merged lie there too.
  Device device;
  // Matrices are taken from here if they are there, and else added, so that loads can share them.
  std::shared_ptr<PackedMatrices> packed;
  // Of each layer, only this rank's share is read. A converted checkpoint doesn't allow that.
  std::shared_ptr<const Ranks> ranks;
};

// What a checkpoint holds for a norm.
enum class NormWeights : uint8_t {
  usual,          // a gain, and for a layer norm a bias
  gain,           // no bias
  gain_less_one,  // as in Gemma
  none,
};

// Makes layers from a checkpoint's tensors, packing its matrices unless it is a converted one. A
// tensor that is missing, or whose shape isn't the config's, is a FormatError. A module's name
// leaves out ".weight" and ".bias".
class Weights {
 public:
  struct Part {
    std::string module;
    int64_t outputs = 0;
    bool needs_bias = false;  // or else it has one if the checkpoint does
    // The stored output for each of the layer's, which may be fewer. Empty if they are the same.
    std::vector<int32_t> order;

    int64_t kept() const { return order.empty() ? outputs : std::ssize(order); }
  };
  struct Stored {
    bool transposed = false;  // as [inputs, outputs], like GPT-2's
    bool gated = false;       // of two parts, or the halves of one
    bool sensitive = false;
    bool adaptable = true;
    std::optional<Range> own_inputs;  // if the ranks share the inputs out, and add up the outputs
  };

  // Names are looked up as they are, and then under `prefix`, which checkpoints with a head add.
  Weights(Checkpoint checkpoint, std::string prefix, LoadOptions options);

  // Also looks under `prefix`, which adapters don't use.
  void add_prefix(std::string prefix) { other_prefixes_.push_back(std::move(prefix)); }
  // Unpacks the matrices that AWQ has quantized.
  void expect_awq(AwqSettings settings) { awq_ = settings; }

  const Ranks* ranks() const { return options_.ranks.get(); }
  WeightType type() const { return type_; }
  // For matrices that lose too much in int4, such as embeddings and heads.
  WeightType sensitive_type() const { return type_ == WeightType::int4 ? WeightType::int8 : type_; }
  bool has(const std::string& name) const;
  bool equal(const std::string& name, const std::string& other, const Shape& shape) const;
  // A float32 copy, on the model's device.
  Tensor floats(const std::string& name, const Shape& shape) const;
  // One on the CPU, to make a tensor from, which `place` then moves to the model's device.
  Tensor host_floats(const std::string& name, const Shape& shape) const;
  Tensor place(const Tensor& tensor) const;

  PackedWeight table(const std::string& module, int64_t rows, int64_t width) const;
  // The parts stacked into one layer.
  Linear linear(const std::vector<Part>& parts, int64_t inputs, Stored how) const;
  // For conv1d, from filters stored as [outputs, channels, taps].
  Linear convolution(const std::string& module, const Shape& shape, WeightType type,
                     bool with_bias = true) const;
  Norm norm(const std::string& module, int64_t width, NormKind kind, float epsilon,
            NormWeights form = NormWeights::usual) const;

 private:
  const Tensor* find(const std::string& name) const;
  // As it is in the file.
  Tensor stored(const std::string& name, const Shape& shape) const;
  // Reads the matrix from a converted checkpoint, where it must have the sizes of `wanted`, or
  // else calls `pack`.
  PackedWeight matrix(const std::string& name, const PackedWeight& wanted,
                      FunctionRef<PackedWeight()> pack) const;
  std::optional<LowRankUpdate> update_for(const Part& part, int64_t inputs, Stored how) const;
  // [outputs, inputs], as a view of the file unless AWQ has packed it.
  Tensor stored_matrix(const Part& part, int64_t inputs, Stored how) const;
  // The same in the part's order, with the update merged in if it is to be.
  Tensor part_matrix(const Part& part, int64_t inputs, Stored how) const;
  PackedWeight read_packed(const std::string& name, const PackedWeight& wanted) const;

  Checkpoint checkpoint_;
  std::string prefix_;
  std::vector<std::string> other_prefixes_;
  std::optional<AwqSettings> awq_;
  LoadOptions options_;
  bool converted_ = false;
  WeightType type_;
};

}  // namespace treadle
