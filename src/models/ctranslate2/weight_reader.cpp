#include "models/ctranslate2/weight_reader.h"

#include <algorithm>

#include "backends/backends.h"
#include "core/errors.h"
#include "core/load_watch.h"
#include "models/ctranslate2/stored_matrix.h"
#include "ops/packing.h"
#include "treadle/values.h"

namespace treadle::ctranslate2 {
namespace {

// Through aliases, a small file could call for any amount of memory. So a model may copy only a few
// times the elements that its file holds, and some more for a tiny one.
int64_t allowance_for(const ModelFile& file) {
  constexpr int64_t most_copies = 4;
  std::map<const std::byte*, int64_t> counts;
  for (const auto& [name, variable] : file.variables) {
    counts[variable.data()] = variable.element_count() * (variable.dtype() == DType::int32 ? 8 : 1);
  }
  int64_t allowance = int64_t{1} << 20;
  for (const auto& [address, count] : counts) allowance += most_copies * count;
  return allowance;
}

int64_t stored_row(std::span<const int32_t> order, int64_t row) {
  return row < std::ssize(order) ? order[row] : row;
}

void reorder(const Tensor& vector, std::span<const int32_t> order) {
  auto* values = vector.data<float>();
  const std::vector<float> before(values, values + order.size());
  for (size_t index = 0; index < order.size(); ++index) values[index] = before[order[index]];
}

}  // namespace

WeightReader::WeightReader(const StoredModel& stored, LoadOptions options)
    : stored_(stored),
      options_(std::move(options)),
      type_(options_.type.value_or(default_weight_type(options_.device))),
      allowance_(allowance_for(stored.file)) {
  int64_t elements = 0;
  for (const auto& [name, variable] : stored.file.variables) elements += variable.element_count();
  LoadWatch::expect(elements);
}

std::optional<int64_t> WeightReader::integer(const std::string& name) {
  pass_over(name);
  return file().integer(name);
}

std::optional<float> WeightReader::number(const std::string& name) {
  pass_over(name);
  return file().number(name);
}

bool WeightReader::flag(const std::string& name, bool fallback) {
  pass_over(name);
  return file().flag(name, fallback);
}

void WeightReader::claim(const std::string& name, const Shape& shape) {
  if (const Shape found = shape_of(stored_, name); found != shape) {
    file().reject(name, fmt::format("has shape {}, but the rest of the model calls for {}",
                                    to_string(found), to_string(shape)));
  }
  pass_over(name);
  const DType dtype = file().at(name).dtype();
  if (!is_floating(dtype)) pass_over(name + "_scale");
  if (dtype == DType::int32) pass_over(name + "_zero");
}

void WeightReader::spend(int64_t elements) {
  allowance_ -= elements;
  if (allowance_ < 0) {
    fail<FormatError>("{}: its aliases call for many times the weights that it holds",
                      file().origin);
  }
  LoadWatch::count(elements);
}

Tensor WeightReader::host_floats(const std::string& name, const Shape& shape) {
  claim(name, shape);
  const StoredMatrix source(stored_, name);
  spend(source.rows() * source.columns());
  Tensor copy = Tensor::empty(shape);
  for (int64_t row = 0; row < source.rows(); ++row) {
    source.read_row(row, copy.data<float>() + row * source.columns());
  }
  source.done_reading();
  return copy;
}

Tensor WeightReader::floats(const std::string& name, const Shape& shape) {
  return place(host_floats(name, shape));
}

Tensor WeightReader::place(const Tensor& tensor) const {
  return to_device(tensor, options_.device);
}

PackedWeight WeightReader::pack(const std::string& name, const PackedWeight& sizes,
                                FunctionRef<void(int64_t row, float* values)> read_row,
                                FunctionRef<void()> done_reading) {
  spend(sizes.view().stacked_outputs() * sizes.inputs);
  try {
    return backend_for(options_.device).adopt(pack_rows(sizes, read_row, done_reading));
  } catch (const NumericError& error) {
    fail<NumericError>("{}: {}: {}", file().origin, json_quote(name), error.what());
  }
}

PackedWeight WeightReader::pack(const Stacked& parts, int64_t inputs, WeightType type) {
  std::vector<const std::byte*> addresses;
  for (const std::string& scope : parts.scopes) {
    claim(scope + "/weight", {parts.outputs, inputs});
    for (const char* suffix : {"/weight", "/weight_scale", "/weight_zero"}) {
      const Tensor* variable = file().find(scope + suffix);
      addresses.push_back(variable != nullptr ? variable->data() : nullptr);
    }
  }
  PackedWeight& weight = packed_[{addresses, type, parts.gated, parts.order}];
  if (weight.defined()) return weight;

  std::vector<StoredMatrix> sources;
  for (const std::string& scope : parts.scopes) sources.emplace_back(stored_, scope + "/weight");
  const auto read_row = [&](int64_t row, float* values) {
    sources[row / parts.outputs].read_row(stored_row(parts.order, row % parts.outputs), values);
  };
  const auto done_reading = [&] {
    for (const StoredMatrix& source : sources) source.done_reading();
  };
  const PackedWeight sizes{.type = type,
                           .outputs = parts.outputs * (parts.gated ? 1 : std::ssize(sources)),
                           .inputs = inputs,
                           .gated = parts.gated};
  weight = pack(parts.scopes.front() + "/weight", sizes, read_row, done_reading);
  return weight;
}

Tensor WeightReader::bias(const Stacked& parts) {
  Tensor all;
  for (int64_t index = 0; index < std::ssize(parts.scopes); ++index) {
    const std::string name = parts.scopes[index] + "/bias";
    if (!file().has(name)) continue;
    const Tensor part = host_floats(name, {parts.outputs});
    reorder(part, parts.order);
    if (!all.defined()) all = Tensor::zeros({std::ssize(parts.scopes) * parts.outputs});
    std::copy_n(part.data<float>(), parts.outputs, all.data<float>() + index * parts.outputs);
  }
  return all.defined() ? place(all) : all;
}

PackedWeight WeightReader::table(const std::string& scope, int64_t rows, int64_t width) {
  return pack({{scope}, rows}, width, sensitive_type());
}

Linear WeightReader::linear(const std::string& scope, int64_t outputs, int64_t inputs,
                            bool sensitive) {
  return linear({{scope}, outputs}, inputs, sensitive);
}

Linear WeightReader::linear(const Stacked& parts, int64_t inputs, bool sensitive) {
  return {pack(parts, inputs, sensitive ? sensitive_type() : type_), bias(parts)};
}

Linear WeightReader::convolution(const std::string& scope, const Shape& shape, WeightType type) {
  const std::string name = scope + "/weight";
  claim(name, shape);
  const StoredMatrix source(stored_, name);
  // conv1d wants the channels innermost.
  const auto read_row = [&](int64_t row, float* values) {
    std::vector<float> filter(source.columns());
    source.read_row(row, filter.data());
    for (int64_t index = 0; index < source.columns(); ++index) {
      values[index % shape[2] * shape[1] + index / shape[2]] = filter[index];
    }
  };
  return {pack(name, {.type = type, .outputs = shape[0], .inputs = source.columns()}, read_row,
               [&] { source.done_reading(); }),
          bias({{scope}, shape[0]})};
}

Norm WeightReader::norm(const std::string& scope, int64_t width, std::span<const int32_t> order) {
  const auto vector = [&](const char* name, float offset) {
    const Tensor values = host_floats(scope + name, {width});
    reorder(values, order);
    for (float& value : std::span(values.data<float>(), width)) value += offset;
    return place(values);
  };
  const bool centers = file().has(scope + "/beta");
  const Json epsilon = stored_.config["layer_norm_epsilon"];
  Norm layer{{.kind = centers ? NormKind::layer : NormKind::rms,
              .epsilon = epsilon.value_or(centers ? 1e-5F : 1e-6F)}};
  if (layer.epsilon < 0) epsilon.reject("must not be negative");
  const bool less_one = flag(scope + "/layer_norm_use_residual", false) && !centers;
  layer.gain = vector("/gamma", less_one ? 1 : 0);
  if (centers) layer.bias = vector("/beta", 0);
  return layer;
}

std::optional<Norm> WeightReader::norm_if_present(const std::string& scope, int64_t width,
                                                  std::span<const int32_t> order) {
  if (!file().has(scope + "/gamma")) return std::nullopt;
  return norm(scope, width, order);
}

void WeightReader::require_all_read() const {
  for (const auto& [name, variable] : file().variables) {
    if (!read_.contains(name))
      refuse(name, "is a variable that Treadle doesn't know how to honour");
  }
}

void WeightReader::refuse(std::string_view name, std::string_view complaint) const {
  fail<UnsupportedError>("{}: {} {}", file().origin, json_quote(name), complaint);
}

}  // namespace treadle::ctranslate2
