// The gradients of softmax and the norms, batch norm's passes, and cross-entropy.

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/for_rows.h"
#include "backends/cpu/lasting.h"
#include "backends/cpu/vector/softmax.h"
#include "backends/cpu/vector/targets.h"
#include "backends/normalization_kernels.h"
#include "core/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/normalization.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

void softmax_gradient_row(const float* result, const float* gradient, int64_t count, bool logarithm,
                          float* output) {
  Floats sum = splat(0);
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats weight = logarithm ? splat(1) : load(result + i, count - i);
    sum = hn::MulAdd(load(gradient + i, count - i), weight, sum);
  }
  const Floats total = splat(sum_of(sum));
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats y = load(result + i, count - i);
    const Floats g = load(gradient + i, count - i);
    store(logarithm ? hn::NegMulAdd(exp(y), total, g) : (g - total) * y, output + i, count - i);
  }
}

// With n the normalized input and g the gradient times the gain, the input's gradient is
// (g - mean(g) - n × mean(g × n)) / deviation. `gain_gradient` is added to, and may be null.
void norm_gradient_row(const NormGradientArgs& args, int64_t row, float* gain_gradient) {
  const float* input = args.input[row];
  const float* gradient = args.gradient[row];
  const float* gain = args.gain;
  const int64_t count = args.input.columns;
  const auto size = static_cast<float>(count);
  Floats inputs = splat(0);
  for (int64_t i = 0; args.centers && i < count; i += lanes) {
    inputs = inputs + load(input + i, count - i);
  }
  const float mean = sum_of(inputs) / size;
  Floats squares = splat(0);
  Floats sums = splat(0);
  Floats products = splat(0);
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats centered = load(input + i, count - i, mean) - splat(mean);
    Floats g = load(gradient + i, count - i);
    if (gain != nullptr) g = g * load(gain + i, count - i);
    squares = hn::MulAdd(centered, centered, squares);
    sums = sums + g;
    products = hn::MulAdd(g, centered, products);
  }
  const Floats factor = splat(1 / std::sqrt(sum_of(squares) / size + args.epsilon));
  const Floats shift = splat(args.centers ? sum_of(sums) / size : 0);
  const Floats slope = splat(sum_of(products) / size) * factor;
  float* output = args.input_gradient[row];
  for (int64_t i = 0; i < count; i += lanes) {
    const int64_t left = count - i;
    const Floats normalized = (load(input + i, left) - splat(mean)) * factor;
    Floats g = load(gradient + i, left);
    if (gain_gradient != nullptr) {
      store(hn::MulAdd(g, normalized, load(gain_gradient + i, left)), gain_gradient + i, left);
    }
    if (gain != nullptr) g = g * load(gain + i, left);
    store(hn::NegMulAdd(normalized, slope, g - shift) * factor, output + i, left);
  }
}

// Each column's mean, and its sum of squares about that.
void block_moments(InputRows input, float* means, float* squares) {
  for (int64_t i = 0; i < input.columns; i += lanes) {
    const int64_t left = input.columns - i;
    Floats sum = splat(0);
    for (int64_t row = 0; row < input.rows; ++row) sum = sum + load(input[row] + i, left);
    const Floats mean = sum / splat(static_cast<float>(input.rows));
    Floats square = splat(0);
    for (int64_t row = 0; row < input.rows; ++row) {
      const Floats centered = load(input[row] + i, left) - mean;
      square = hn::MulAdd(centered, centered, square);
    }
    store(mean, means + i, left);
    store(square, squares + i, left);
  }
}

void block_sums(InputRows gradient, InputRows input, const float* centers, float* sums,
                float* products) {
  for (int64_t i = 0; i < input.columns; i += lanes) {
    const int64_t left = input.columns - i;
    const Floats center = load(centers + i, left);
    Floats sum = splat(0);
    Floats product = splat(0);
    for (int64_t row = 0; row < input.rows; ++row) {
      const Floats g = load(gradient[row] + i, left);
      sum = sum + g;
      product = hn::MulAdd(g, load(input[row] + i, left) - center, product);
    }
    store(sum, sums + i, left);
    store(product, products + i, left);
  }
}

void affine_rows(const ColumnAffineArgs& arguments, int64_t begin, int64_t end) {
  const ColumnAffineArgs args = arguments;  // which no store can change
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t i = 0; i < args.input.columns; i += lanes) {
      const int64_t left = args.input.columns - i;
      const Floats centered = load(args.input[row] + i, left) - load(args.center + i, left);
      Floats value = hn::MulAdd(centered, load(args.factor + i, left), load(args.shift + i, left));
      if (args.other.data != nullptr) {
        value =
            hn::MulAdd(load(args.other[row] + i, left), load(args.other_factor + i, left), value);
      }
      store(value, args.output[row] + i, left);
    }
  }
}

void scale_row(float* values, int64_t count, float factor) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) store(load(values + i) * splat(factor), values + i);
  for (; i < count; ++i) values[i] *= factor;
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(softmax_gradient_row);
HWY_EXPORT(norm_gradient_row);
HWY_EXPORT(block_moments);
HWY_EXPORT(block_sums);
HWY_EXPORT(affine_rows);
HWY_EXPORT(scale_row);

namespace {

// Two numbers for each column of each block of rows. Blocks are fixed by the shape alone.
class BlockResults {
 public:
  explicit BlockResults(InputRows input)
      : rows_(input.rows),
        columns_(input.columns),
        memory_(Tensor::empty({count(), 2, columns_})),
        data_(memory_.data<float>()) {}

  int64_t count() const { return divide_up(rows_, block); }
  int64_t rows_in(int64_t index) const { return std::min(block, rows_ - index * block); }
  InputRows part(InputRows all, int64_t index) const {
    return {all[index * block], rows_in(index), all.columns, all.stride};
  }
  float* first(int64_t index) const { return data_ + 2 * index * columns_; }
  float* second(int64_t index) const { return first(index) + columns_; }

  template <class Visit>
  void for_blocks(const Visit& visit) const {
    for_rows(count(), block * columns_, visit);
  }

  // Writes each column's sum of `term(block, column)`, divided by `divisor`.
  template <class Term>
  void total(float* totals, double divisor, const Term& term) const {
    std::vector<double> sums(columns_);
    for (int64_t index = 0; index < count(); ++index) {
      for (int64_t i = 0; i < columns_; ++i) sums[i] += term(index, i);
    }
    for (int64_t i = 0; i < columns_; ++i) totals[i] = static_cast<float>(sums[i] / divisor);
  }

 private:
  static constexpr int64_t block = 64;

  int64_t rows_;
  int64_t columns_;
  Tensor memory_;
  float* data_;
};

class CpuNormalization final : public NormalizationKernels {
 public:
  void softmax_gradient(InputRows result, InputRows gradient, bool logarithm,
                        OutputRows input_gradient) const override {
    for_rows(result.rows, result.columns, [&](int64_t row) {
      HWY_DYNAMIC_DISPATCH(softmax_gradient_row)
      (result[row], gradient[row], result.columns, logarithm, input_gradient[row]);
    });
  }

  void norm_gradient(const NormGradientArgs& args) const override {
    const int64_t rows = args.input.rows;
    const int64_t columns = args.input.columns;
    if (args.gain_gradients.data == nullptr) {
      for_rows(rows, columns,
               [&](int64_t row) { HWY_DYNAMIC_DISPATCH(norm_gradient_row)(args, row, nullptr); });
      return;
    }
    const int64_t runs = args.gain_gradients.rows;
    for_rows(runs, rows / runs * columns, [&](int64_t run) {
      std::fill_n(args.gain_gradients[run], columns, 0.0F);
      for (int64_t row = rows * run / runs; row < rows * (run + 1) / runs; ++row) {
        HWY_DYNAMIC_DISPATCH(norm_gradient_row)(args, row, args.gain_gradients[run]);
      }
    });
  }

  void column_moments(InputRows input, float* mean, float* variance) const override {
    const BlockResults blocks(input);
    blocks.for_blocks([&](int64_t block) {
      HWY_DYNAMIC_DISPATCH(block_moments)
      (blocks.part(input, block), blocks.first(block), blocks.second(block));
    });
    const auto rows = static_cast<double>(input.rows);
    blocks.total(mean, rows, [&](int64_t block, int64_t i) {
      return double{blocks.first(block)[i]} * blocks.rows_in(block);
    });
    blocks.total(variance, rows, [&](int64_t block, int64_t i) {
      const double offset = blocks.first(block)[i] - mean[i];
      return blocks.second(block)[i] + offset * offset * blocks.rows_in(block);
    });
  }

  void column_sums(InputRows gradient, InputRows input, const float* center, float* sums,
                   float* products) const override {
    const BlockResults blocks(input);
    blocks.for_blocks([&](int64_t block) {
      HWY_DYNAMIC_DISPATCH(block_sums)
      (blocks.part(gradient, block), blocks.part(input, block), center, blocks.first(block),
       blocks.second(block));
    });
    blocks.total(sums, 1, [&](int64_t block, int64_t i) { return blocks.first(block)[i]; });
    blocks.total(products, 1, [&](int64_t block, int64_t i) { return blocks.second(block)[i]; });
  }

  void column_affine(const ColumnAffineArgs& args) const override {
    constexpr int64_t elements_per_task = 8192;
    parallel_ranges(
        args.input.rows, elements_per_task / args.input.columns,
        [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(affine_rows)(args, begin, end); });
  }

  void cross_entropy(InputRows logits, const int64_t* labels, int64_t ignored,
                     float* losses) const override {
    for_rows(logits.rows, logits.columns, [&](int64_t row) {
      const std::span values(logits[row], logits.columns);
      losses[row] = labels[row] == ignored ? 0 : 0 - normalizer(values).apply(values[labels[row]]);
    });
  }

  void cross_entropy_gradient(InputRows logits, const int64_t* labels, int64_t ignored,
                              const float* loss_gradients,
                              OutputRows logit_gradients) const override {
    for_rows(logits.rows, logits.columns, [&](int64_t row) {
      const std::span output(logit_gradients[row], logits.columns);
      if (labels[row] == ignored) return std::fill(output.begin(), output.end(), 0.0F);
      const float total = exponentiate({logits[row], output.size()}, 1, output);
      output[labels[row]] -= total;
      HWY_DYNAMIC_DISPATCH(scale_row)(output.data(), logits.columns, loss_gradients[row] / total);
    });
  }
};

}  // namespace
}  // namespace treadle::cpu

const treadle::NormalizationKernels& treadle::NormalizationKernels::on_cpu() {
  return cpu::lasting<cpu::CpuNormalization>();
}
#endif
