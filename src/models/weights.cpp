#include "models/weights.h"

#include <algorithm>
#include <cstring>

#include "core/storage.h"
#include "ops/door.h"
#include "ops/rows.h"

namespace treadle {

Weights::Weights(Checkpoint checkpoint, std::string prefix, WeightType type)
    : checkpoint_(std::move(checkpoint)), prefix_(std::move(prefix)), type_(type) {}

const Tensor* Weights::find(const std::string& name) const {
  auto found = checkpoint_.tensors.find(name);
  if (found == checkpoint_.tensors.end()) found = checkpoint_.tensors.find(prefix_ + name);
  return found == checkpoint_.tensors.end() ? nullptr : &found->second;
}

bool Weights::has(const std::string& name) const {
  return find(name) != nullptr;
}

Tensor Weights::stored(const std::string& name, const Shape& shape) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) {
    fail<FormatError>("{}: no tensor \"{}\"; the checkpoint isn't of the model in config.json",
                      checkpoint_.origin, name);
  }
  if (tensor->shape() != shape) {
    fail<FormatError>("{}: tensor \"{}\" has shape {}, but config.json calls for {}",
                      checkpoint_.origin, name, to_string(tensor->shape()), to_string(shape));
  }
  if (!is_floating(tensor->dtype())) {
    fail<UnsupportedError>("{}: tensor \"{}\" is {}; use a checkpoint with floating-point weights",
                           checkpoint_.origin, name, name_of(tensor->dtype()));
  }
  return *tensor;
}

bool Weights::equal(const std::string& name, const std::string& other, const Shape& shape) const {
  constexpr int64_t piece = int64_t{8} << 20;
  const Tensor left = stored(name, shape);
  const Tensor right = stored(other, shape);
  const int64_t bytes = left.element_count() * size_of(left.dtype());
  bool same = left.dtype() == right.dtype();
  for (int64_t start = 0; same && start < bytes; start += piece) {
    const int64_t count = std::min(piece, bytes - start);
    same = std::memcmp(left.data() + start, right.data() + start, count) == 0;
    left.storage()->done_reading(left.data() + start, count);
    right.storage()->done_reading(right.data() + start, count);
  }
  return same;
}

Tensor Weights::floats(const std::string& name, const Shape& shape) const {
  const Tensor source = stored(name, shape);
  Tensor copy = to_float32(source);
  source.storage()->done_reading(source.data(), source.element_count() * size_of(source.dtype()));
  return copy;
}

PackedWeight Weights::table(const std::string& module, int64_t rows, int64_t width) const {
  const Tensor source = stored(module + ".weight", {rows, width});
  return pack_weight({&source, 1}, sensitive_type());
}

Linear Weights::linear(const std::vector<Part>& parts, int64_t inputs, Stored how) const {
  std::vector<Tensor> matrices;
  int64_t outputs = 0;
  for (const Part& part : parts) {
    const std::string name = part.module + ".weight";
    matrices.push_back(how.transposed ? stored(name, {inputs, part.outputs}).transpose(0, 1)
                                      : stored(name, {part.outputs, inputs}));
    outputs += part.outputs;
  }
  Linear layer{.weight =
                   pack_weight(matrices, how.sensitive ? sensitive_type() : type_, how.gated)};
  int64_t offset = 0;
  for (const Part& part : parts) {
    if (part.needs_bias || has(part.module + ".bias")) {
      if (!layer.bias.defined()) layer.bias = Tensor::zeros({outputs});
      const Tensor bias = floats(part.module + ".bias", {part.outputs});
      std::copy_n(bias.data<float>(), part.outputs, layer.bias.data<float>() + offset);
    }
    offset += part.outputs;
  }
  return layer;
}

Norm Weights::norm(const std::string& module, int64_t width, NormKind kind, float epsilon) const {
  const bool from_tensorflow = has(module + ".gamma");
  Norm layer{{.kind = kind, .epsilon = epsilon}};
  layer.gain = floats(module + (from_tensorflow ? ".gamma" : ".weight"), {width});
  if (kind == NormKind::layer) {
    layer.bias = floats(module + (from_tensorflow ? ".beta" : ".bias"), {width});
  }
  return layer;
}

}  // namespace treadle
