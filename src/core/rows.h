#pragma once

// Plain views and options that kernels share with ops. GPU kernels include this too.

#include <cstddef>
#include <cstdint>

namespace treadle {

// A matrix whose rows are contiguous. A null `data` stands for an absent argument.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  constexpr T* operator[](int64_t row) const { return data + row * stride; }
};

using InputRows = Rows<const float>;
using OutputRows = Rows<float>;

enum class Activation : uint8_t { none, relu, gelu, gelu_tanh, silu, tanh };
enum class NormKind : uint8_t { layer, rms, unit_length };
enum class Pooling : uint8_t { first, last, mean, mean_sqrt_length, weighted_mean, max };
enum class WeightType : uint8_t { float32, float16, bfloat16, int16, int8, int4 };

// A PackedWeight, whose bytes it doesn't own.
struct PackedView {
  std::byte* data = nullptr;
  WeightType type = WeightType::float32;
  int64_t outputs = 0;
  int64_t inputs = 0;
  bool gated = false;

  constexpr int64_t stacked_outputs() const { return outputs * (gated ? 2 : 1); }
};

}  // namespace treadle
