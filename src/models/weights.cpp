#include "models/weights.h"

#include <algorithm>
#include <cstring>

#include "backends/backends.h"
#include "core/load_watch.h"
#include "core/storage.h"
#include "core/thread_pool.h"
#include "formats/converted.h"
#include "ops/door.h"
#include "ops/ranks.h"
#include "ops/rows.h"
#include "treadle/elementwise.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/products.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// The bytes of a mapped file to read before giving their pages back.
constexpr int64_t piece_bytes = int64_t{1} << 20;

// Moves bytes from a mapped file to the allocator's huge pages, where products read them faster.
Tensor copy_bytes(const Tensor& source) {
  Tensor copy = Tensor::empty(source.shape(), DType::uint8);
  parallel_ranges(source.size(0), piece_bytes, [&](int64_t begin, int64_t end) {
    std::memcpy(copy.data() + begin, source.data() + begin, end - begin);
    source.storage()->done_reading(source.data() + begin, end - begin);
  });
  return copy;
}

std::string sizes_of(const PackedWeight& weight) {
  return to_string(weight.gated ? Shape{2, weight.outputs, weight.inputs}
                                : Shape{weight.outputs, weight.inputs});
}

Tensor order_of(const Weights::Part& part) {
  return Tensor::of(part.order, {part.kept()});
}

[[noreturn]] void fail_as_absent(const Checkpoint& checkpoint, const std::string& name) {
  fail<FormatError>("{}: no tensor \"{}\"; the checkpoint isn't of the model in config.json",
                    checkpoint.origin, name);
}

[[noreturn]] void fail_on_shape(const Checkpoint& checkpoint, const std::string& name,
                                const std::string& found, const std::string& wanted) {
  fail<FormatError>("{}: tensor \"{}\" has shape {}, but config.json calls for {}",
                    checkpoint.origin, name, found, wanted);
}

}  // namespace

Weights::Weights(Checkpoint checkpoint, std::string prefix, LoadOptions options)
    : checkpoint_(std::move(checkpoint)), prefix_(std::move(prefix)), options_(std::move(options)) {
  const std::optional<WeightType> own = converted_type(checkpoint_);
  converted_ = own.has_value();
  type_ = options_.type.value_or(own.value_or(default_weight_type(options_.device)));
  if (converted_ && options_.ranks) {
    fail<ArgumentError>("{}: a converted model can't be shared out; use the original",
                        checkpoint_.origin);
  }
  if (converted_ && type_ != own) {
    fail<ArgumentError>(
        "{}: the model was converted to {}, and can't run in {}; leave compute_type at auto, or "
        "use the original model",
        checkpoint_.origin, name_of(*own), name_of(type_));
  }
  int64_t elements = 0;
  for (const auto& [name, tensor] : checkpoint_.tensors) elements += tensor.element_count();
  LoadWatch::expect(elements);
}

const Tensor* Weights::find(const std::string& name) const {
  auto found = checkpoint_.tensors.find(name);
  if (found == checkpoint_.tensors.end()) found = checkpoint_.tensors.find(prefix_ + name);
  for (const std::string& prefix : other_prefixes_) {
    if (found == checkpoint_.tensors.end()) found = checkpoint_.tensors.find(prefix + name);
  }
  return found == checkpoint_.tensors.end() ? nullptr : &found->second;
}

bool Weights::has(const std::string& name) const {
  return find(name) != nullptr;
}

Tensor Weights::stored(const std::string& name, const Shape& shape) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) fail_as_absent(checkpoint_, name);
  if (tensor->shape() != shape) {
    fail_on_shape(checkpoint_, name, to_string(tensor->shape()), to_string(shape));
  }
  if (!is_floating(tensor->dtype())) {
    fail<UnsupportedError>("{}: tensor \"{}\" is {}; use a checkpoint with floating-point weights",
                           checkpoint_.origin, name, name_of(tensor->dtype()));
  }
  return *tensor;
}

bool Weights::equal(const std::string& name, const std::string& other, const Shape& shape) const {
  // A converted checkpoint has only one of two tensors that were found equal.
  if (converted_) return name == other;
  const Tensor left = stored(name, shape);
  const Tensor right = stored(other, shape);
  const int64_t bytes = left.element_count() * size_of(left.dtype());
  bool same = left.dtype() == right.dtype();
  for (int64_t start = 0; same && start < bytes; start += piece_bytes) {
    const int64_t count = std::min(piece_bytes, bytes - start);
    same = std::memcmp(left.data() + start, right.data() + start, count) == 0;
    left.storage()->done_reading(left.data() + start, count);
    right.storage()->done_reading(right.data() + start, count);
  }
  return same;
}

Tensor Weights::floats(const std::string& name, const Shape& shape) const {
  return place(host_floats(name, shape));
}

Tensor Weights::place(const Tensor& tensor) const {
  return to_device(tensor, options_.device);
}

Tensor Weights::host_floats(const std::string& name, const Shape& shape) const {
  const Tensor source = stored(name, shape);
  Tensor copy = to_float32(source);
  source.storage()->done_reading(source.data(), source.element_count() * size_of(source.dtype()));
  if (options_.record != nullptr) options_.record->tensors[name] = source;
  LoadWatch::count(source.element_count());
  return copy;
}

PackedWeight Weights::read_packed(const std::string& name, const PackedWeight& wanted) const {
  std::optional<PackedWeight> weight = find_packed(checkpoint_, name);
  if (!weight) fail_as_absent(checkpoint_, name);
  if (sizes_of(*weight) != sizes_of(wanted)) {
    fail_on_shape(checkpoint_, name, sizes_of(*weight), sizes_of(wanted));
  }
  weight->data = copy_bytes(weight->data);
  return *weight;
}

PackedWeight Weights::matrix(const std::string& name, const PackedWeight& wanted,
                             FunctionRef<PackedWeight()> pack) const {
  if (options_.packed && options_.packed->contains(name)) return options_.packed->at(name);
  PackedWeight weight;
  try {
    weight = converted_ ? read_packed(name, wanted) : pack();
  } catch (const NumericError& error) {
    fail<NumericError>("{}: tensor \"{}\": {}", checkpoint_.origin, name, error.what());
  }
  if (options_.record != nullptr) add_packed(*options_.record, name, weight);
  LoadWatch::count(converted_ ? weight.data.element_count() : element_count(weight));
  weight = backend_for(options_.device).adopt(weight);
  if (options_.packed) options_.packed->emplace(name, weight);
  return weight;
}

PackedWeight Weights::table(const std::string& module, int64_t rows, int64_t width) const {
  const std::string name = module + ".weight";
  return matrix(name, {.outputs = rows, .inputs = width}, [&] {
    const Tensor source = stored(name, {rows, width});
    return pack_weight({&source, 1}, sensitive_type());
  });
}

std::optional<LowRankUpdate> Weights::update_for(const Part& part, int64_t inputs,
                                                 Stored how) const {
  if (!options_.update_for || !how.adaptable) return {};
  return options_.update_for(
      {part.module, prefix_ + part.module, part.outputs, inputs, how.transposed});
}

Tensor Weights::stored_matrix(const Part& part, int64_t inputs, Stored how) const {
  const Shape shape{part.outputs, inputs};
  if (!awq_ || !has(part.module + ".qweight")) {
    const std::string name = part.module + ".weight";
    return how.transposed ? matrix_transpose(stored(name, {inputs, part.outputs}))
                          : stored(name, shape);
  }
  const auto tensor = [&](const char* suffix) {
    const Tensor* found = find(part.module + suffix);
    if (found == nullptr) fail_as_absent(checkpoint_, part.module + suffix);
    return *found;
  };
  const AwqMatrix packed({tensor(".qweight"), tensor(".qzeros"), tensor(".scales")}, *awq_,
                         fmt::format("{}: \"{}\"", checkpoint_.origin, part.module));
  if (const Shape found{packed.outputs(), packed.inputs()}; found != shape) {
    fail_on_shape(checkpoint_, part.module + ".qweight", to_string(found), to_string(shape));
  }
  return packed.unpack();
}

Tensor Weights::part_matrix(const Part& part, int64_t inputs, Stored how) const {
  const Tensor source = stored_matrix(part, inputs, how);
  const auto update = options_.merge_updates ? update_for(part, inputs, how) : std::nullopt;
  if (!update && part.order.empty() && !how.own_inputs) return source;
  Tensor matrix =
      update ? to_float32(source) + matmul(update->up * update->scale, update->down) : source;
  if (const auto own = how.own_inputs) {
    matrix = slice(matrix, 1, own->first, own->first + own->count);
  }
  if (part.kept() < part.outputs) {
    matrix = take(matrix, order_of(part), 0);  // which reads no other row
  } else {
    matrix = to_float32(matrix);
    if (!part.order.empty()) matrix = take_rows(matrix, order_of(part));
  }
  source.storage()->done_reading(source.data(), source.element_count() * size_of(source.dtype()));
  return matrix;
}

Linear Weights::linear(const std::vector<Part>& parts, int64_t inputs, Stored how) const {
  std::string names;
  int64_t outputs = 0;
  for (const Part& part : parts) {
    names += (names.empty() ? "" : "+") + part.module + ".weight";
    outputs += part.kept();
  }
  const auto pack = [&] {
    std::vector<Tensor> matrices;
    for (const Part& part : parts) matrices.push_back(part_matrix(part, inputs, how));
    if (how.gated && parts.size() == 1) matrices = split(matrices.front(), 2);
    return pack_weight(matrices, how.sensitive ? sensitive_type() : type_, how.gated);
  };
  const PackedWeight wanted{
      .outputs = outputs / (how.gated ? 2 : 1), .inputs = inputs, .gated = how.gated};
  Linear layer{.weight = matrix(names, wanted, pack)};
  if (how.own_inputs) layer.summed_over = options_.ranks;
  if (how.own_inputs && options_.ranks->rank() > 0) return layer;
  int64_t offset = 0;
  for (const Part& part : parts) {
    if (part.needs_bias || has(part.module + ".bias")) {
      if (!layer.bias.defined()) layer.bias = Tensor::zeros({outputs});
      const Tensor bias = host_floats(part.module + ".bias", {part.outputs});
      for (int64_t output = 0; output < part.kept(); ++output) {
        layer.bias.data<float>()[offset + output] =
            bias.data<float>()[part.order.empty() ? output : part.order[output]];
      }
    }
    if (auto update = options_.merge_updates ? std::nullopt : update_for(part, inputs, how)) {
      update->first_output = offset;
      if (!part.order.empty()) update->order = order_of(part);
      layer.updates.push_back(*std::move(update));
    }
    offset += part.kept();
  }
  if (layer.bias.defined()) layer.bias = place(layer.bias);
  return layer;
}

Linear Weights::convolution(const std::string& module, const Shape& shape, WeightType type,
                            bool with_bias) const {
  const std::string name = module + ".weight";
  const PackedWeight wanted{.outputs = shape[0], .inputs = shape[1] * shape[2]};
  const auto pack = [&] {
    // conv1d wants the channels innermost.
    const Tensor filters =
        reshape(to_float32(swapaxes(stored(name, shape), 1, 2)), {wanted.outputs, wanted.inputs});
    return pack_weight({&filters, 1}, type);
  };
  return {matrix(name, wanted, pack),
          with_bias ? floats(module + ".bias", {wanted.outputs}) : Tensor()};
}

Norm Weights::norm(const std::string& module, int64_t width, NormKind kind, float epsilon,
                   NormWeights form) const {
  if (epsilon < 0) {
    fail<FormatError>("{}: config.json gives the norms a negative epsilon, {}", checkpoint_.origin,
                      epsilon);
  }
  const bool from_tensorflow = has(module + ".gamma");
  Norm layer{{.kind = kind, .epsilon = epsilon}};
  if (form == NormWeights::none) return layer;
  const Tensor gain = host_floats(module + (from_tensorflow ? ".gamma" : ".weight"), {width});
  if (form == NormWeights::gain_less_one) {
    for (float& value : std::span(gain.data<float>(), width)) value += 1;
  }
  layer.gain = place(gain);
  if (kind == NormKind::layer && form == NormWeights::usual) {
    layer.bias = floats(module + (from_tensorflow ? ".beta" : ".bias"), {width});
  }
  return layer;
}

}  // namespace treadle
