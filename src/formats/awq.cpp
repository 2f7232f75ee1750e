#include "formats/awq.h"

#include <array>
#include <cstring>

#include "core/errors.h"
#include "core/storage.h"
#include "core/thread_pool.h"
#include "ops/rows.h"

namespace treadle {
namespace {

constexpr int64_t per_word = 8;
// Where gemm's words hold each of their eight outputs: the even ones come first.
constexpr std::array<int64_t, per_word> gemm_places{0, 4, 1, 5, 2, 6, 3, 7};

bool is_words(const Tensor& tensor) {
  return tensor.rank() == 2 && tensor.dtype() == DType::int32 && tensor.element_count() > 0 &&
         tensor.is_contiguous();
}

// The four bits at `place` of the word at `index`.
int level_at(const std::byte* words, int64_t index, int64_t place) {
  uint32_t word = 0;
  std::memcpy(&word, words + index * 4, sizeof word);
  return static_cast<int>(word >> (4 * place) & 15);
}

}  // namespace

AwqMatrix::AwqMatrix(AwqTensors tensors, AwqSettings settings, std::string_view subject)
    : tensors_(std::move(tensors)), layout_(settings.layout) {
  const Tensor& levels = tensors_.levels;
  const Tensor& zeros = tensors_.zeros;
  const Tensor& scales = tensors_.scales;
  const auto refuse = [&] {
    fail<FormatError>(
        "{} has {} {} weights, {} {} zeros and {} {} scales, which aren't AWQ's {} layout with "
        "groups of {}",
        subject, name_of(levels.dtype()), to_string(levels.shape()), name_of(zeros.dtype()),
        to_string(zeros.shape()), name_of(scales.dtype()), to_string(scales.shape()),
        layout_ == AwqLayout::gemm ? "gemm" : "gemv", settings.group_size);
  };
  if (!is_words(levels) || !is_words(zeros) || scales.rank() != 2 || !is_floating(scales.dtype())) {
    refuse();
  }
  const bool gemm = layout_ == AwqLayout::gemm;
  outputs_ = gemm ? levels.size(1) * per_word : levels.size(0);
  inputs_ = gemm ? levels.size(0) : levels.size(1) * per_word;
  group_size_ = settings.group_size == -1 ? inputs_ : settings.group_size;
  if (group_size_ < 1 || inputs_ % group_size_ != 0) refuse();
  const int64_t groups = inputs_ / group_size_;
  const bool fits = gemm ? zeros.shape() == Shape{groups, levels.size(1)} &&
                               scales.shape() == Shape{groups, outputs_}
                         : zeros.size(0) == outputs_ && zeros.size(1) * per_word >= groups &&
                               scales.size(0) == outputs_ && scales.size(1) >= groups;
  if (!fits) refuse();
  scales_ = to_float32(scales);
}

void AwqMatrix::read_row(int64_t output, float* weights) const {
  const std::byte* levels = tensors_.levels.data();
  const std::byte* zeros = tensors_.zeros.data();
  const int64_t level_words = tensors_.levels.size(1);
  const int64_t zero_words = tensors_.zeros.size(1);
  const bool gemm = layout_ == AwqLayout::gemm;
  // Both layouts hold their zeros as they hold their levels, with a group in place of an input.
  const auto at = [&](const std::byte* words, int64_t row_words, int64_t input) {
    return gemm ? level_at(words, input * row_words + output / per_word,
                           gemm_places[output % per_word])
                : level_at(words, output * row_words + input / per_word, input % per_word);
  };
  for (int64_t group = 0; group < inputs_ / group_size_; ++group) {
    const int zero = at(zeros, zero_words, group);
    const float scale =
        scales_.data<float>()[gemm ? group * outputs_ + output : output * scales_.size(1) + group];
    for (int64_t input = group * group_size_; input < (group + 1) * group_size_; ++input) {
      weights[input] = static_cast<float>(at(levels, level_words, input) - zero) * scale;
    }
  }
}

void AwqMatrix::done_reading() const {
  for (const Tensor* tensor : {&tensors_.levels, &tensors_.zeros, &tensors_.scales}) {
    tensor->storage()->done_reading(tensor->data(),
                                    tensor->element_count() * size_of(tensor->dtype()));
  }
}

Tensor AwqMatrix::unpack() const {
  constexpr int64_t rows_per_task = 128;  // whose levels share cache lines in the gemm layout
  Tensor matrix = Tensor::empty({outputs_, inputs_});
  parallel_ranges(outputs_, rows_per_task, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) read_row(row, matrix.data<float>() + row * inputs_);
  });
  done_reading();
  return matrix;
}

}  // namespace treadle
