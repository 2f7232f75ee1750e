#include "models/ctranslate2/stored_matrix.h"

#include <algorithm>

#include "backends/cpu/element_reader.h"
#include "core/errors.h"
#include "formats/elements.h"
#include "models/config.h"

namespace treadle::ctranslate2 {
namespace {

constexpr int64_t levels_in_int32 = 8;
// That of int16 weights, before files stored one.
constexpr float old_int16_scale = 1000;

// Nothing for a variable that AWQ hasn't packed.
std::optional<AwqLayout> awq_layout(const StoredModel& stored, const std::string& name) {
  const Tensor& variable = stored.file.at(name);
  if (variable.dtype() != DType::int32) return std::nullopt;
  const int32_t type = stored.config["quantization_type"].value_or(0);
  if (variable.rank() != 2 || (type != 1 && type != 2)) {
    stored.file.reject(name, "is int32, but not a matrix of a model that config.json says is AWQ");
  }
  if (const Json bits = stored.config["quantization_bits"]; bits.value_or(4) != 4) {
    fail<UnsupportedError>("{}: AWQ with {} bits is not supported; with 4 it is", bits.origin(),
                           bits.dump());
  }
  return type == 1 ? AwqLayout::gemm : AwqLayout::gemv;
}

AwqMatrix awq_matrix(const StoredModel& stored, const std::string& name, AwqLayout layout) {
  const ModelFile& file = stored.file;
  return {{file.at(name), file.at(name + "_zero"), file.at(name + "_scale")},
          {layout, stored.config["quantization_group_size"].value_or<int64_t>(128)},
          file.origin + ": " + json_quote(name)};
}

template <class T>
void divide_row(const std::byte* row, int64_t count, float scale, float* values) {
  for (int64_t index = 0; index < count; ++index) {
    values[index] = static_cast<float>(cpu::read_unaligned<T>(row, index)) / scale;
  }
}

}  // namespace

Shape shape_of(const StoredModel& stored, const std::string& name) {
  const Shape& shape = stored.file.at(name).shape();
  const std::optional<AwqLayout> layout = awq_layout(stored, name);
  if (!layout) return shape;
  const int64_t packed = shape[1] * levels_in_int32;
  return layout == AwqLayout::gemm ? Shape{packed, shape[0]} : Shape{shape[0], packed};
}

Shape matrix_shape(const StoredModel& stored, const std::string& name) {
  const Shape shape = shape_of(stored, name);
  if (shape.rank() != 2 || std::ranges::min(shape) < 1 ||
      std::ranges::max(shape) > max_config_size) {
    stored.file.reject(name, fmt::format("has shape {}, but must be a matrix", to_string(shape)));
  }
  return shape;
}

StoredMatrix::StoredMatrix(const StoredModel& stored, const std::string& name)
    : data_(stored.file.at(name)) {
  if (data_.element_count() == 0) stored.file.reject(name, "is empty");
  if (const std::optional<AwqLayout> layout = awq_layout(stored, name)) {
    awq_ = awq_matrix(stored, name, *layout);
    rows_ = awq_->outputs();
    columns_ = awq_->inputs();
    return;
  }
  if (data_.rank() > 1) rows_ = data_.size(0);
  columns_ = data_.element_count() / rows_;
  if (!is_floating(data_.dtype())) read_scales(stored.file, name + "_scale");
}

void StoredMatrix::read_scales(const ModelFile& file, const std::string& name) {
  if (data_.dtype() == DType::int16 && !file.has(name)) return scales_.push_back(old_int16_scale);
  const Tensor& scales = file.at(name);
  const int64_t count = scales.element_count();
  if (!is_floating(scales.dtype()) || (count != 1 && count != rows_)) {
    file.reject(name, fmt::format("must hold 1 or {} real numbers", rows_));
  }
  cpu::with_element_reader(scales, [&](auto read) {
    for (int64_t index = 0; index < count; ++index) scales_.push_back(read(index));
  });
  // That of a matrix of zeros is infinite.
  if (!std::ranges::all_of(scales_, [](float scale) { return scale > 0; })) {
    file.reject(name, "must be above 0");
  }
}

void StoredMatrix::read_row(int64_t row, float* values) const {
  if (awq_) return awq_->read_row(row, values);
  if (scales_.empty()) {
    return cpu::with_element_reader(data_, [&](auto read) {
      for (int64_t index = 0; index < columns_; ++index)
        values[index] = read(row * columns_ + index);
    });
  }
  const std::byte* start = data_.data() + row * columns_ * size_of(data_.dtype());
  const float scale = scales_[scales_.size() == 1 ? 0 : row];
  if (data_.dtype() == DType::int8) return divide_row<int8_t>(start, columns_, scale, values);
  divide_row<int16_t>(start, columns_, scale, values);
}

void StoredMatrix::done_reading() const {
  if (awq_) return awq_->done_reading();
  data_.storage()->done_reading(data_.data(), std::ssize(bytes_of(data_)));
}

}  // namespace treadle::ctranslate2
