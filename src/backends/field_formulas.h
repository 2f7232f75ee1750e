#pragma once

// What a neural field is made of, and the formulas that the CPU and the GPUs share. Generated GPU
// code holds this text, so it needs nothing else.

#include <cstdint>
#if !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
#include <cmath>
#endif

#if defined(__CUDACC__) || defined(__HIPCC__) || defined(__HIPCC_RTC__)
#define TREADLE_FIELD_INLINE __device__ inline __attribute__((always_inline))
#define TREADLE_FIELD_UNROLL _Pragma("unroll")
#else
#define TREADLE_FIELD_INLINE inline __attribute__((always_inline))
#define TREADLE_FIELD_UNROLL _Pragma("GCC unroll 8")
#endif

namespace treadle::fields {

enum class Activation : uint8_t {
  none,
  relu,
  leaky_relu,
  silu,
  exponential,
  sine,
  sigmoid,
  tanh,
  softplus,
  squareplus,
};

inline constexpr float leak = 0.01F;
inline constexpr float sharpness = 10;  // of softplus and squareplus

enum class Loss : uint8_t {
  none,  // the outputs' gradients are given
  l2,
  l1,
  relative_l2,
  relative_l2_luminance,
  relative_l1,
  mape,
  smape,
  cross_entropy,
  variance,
};

inline constexpr float loss_epsilon = 0.01F;

enum class Interpolation : uint8_t { nearest, linear, smoothstep };

inline constexpr int max_grid_dims = 4;
inline constexpr int max_degree = 8;

// An encoding is a list of parts, each of which fills some of a sample's columns, in order.
struct Part {
  // From `identity` to `blob`, each input gives `count` columns by itself.
  enum class Kind : uint8_t {
    constant,  // `count` times `offset`
    identity,
    frequency,
    triangle,
    blob,
    harmonics,  // of degree `count`
    level,      // of a grid, with `count` features
    sum,        // of `dims` runs of `count` earlier columns, which start at `input`
    product,
  };

  Kind kind = Kind::constant;
  int input = 0;  // the first of `dims` inputs
  int dims = 0;
  int column = 0;  // the first that it fills
  int count = 0;
  float scale = 1;
  float offset = 0;

  // A level is `size` entries from parameter `first` of the encoding on. A corner's entry is the
  // sum of its coordinates times `factors`, or their XOR if `hashed`, modulo the size.
  Interpolation interpolation = Interpolation::linear;
  bool hashed = false;
  bool stochastic = false;
  uint32_t size = 0;
  uint32_t factors[max_grid_dims] = {};
  int64_t first = 0;
  int level = 0;
  int levels = 0;  // of its grid
};

// A value and its derivative.
struct Sloped {
  float value;
  float slope;
};

// sin(2π × turns) within a quarter turn of 0, by its Taylor series.
TREADLE_FIELD_INLINE float near_sine(float turns) {
  const float angle = 6.28318531F * turns;
  const float square = angle * angle;
  float series = 1.0F / 362880 - square * (1.0F / 39916800);
  series = 1.0F / 5040 - square * series;
  series = 1.0F / 120 - square * series;
  series = 1.0F / 6 - square * series;
  return angle - angle * square * series;
}

// Whole turns are dropped exactly, so high frequencies lose no precision.
TREADLE_FIELD_INLINE Sloped frequency_at(float x, int column) {
  const float rate = 0.5F * static_cast<float>(uint32_t{1} << column / 2);
  const float turns = rate * x;
  const float centred = 0.5F - (turns - floorf(turns));
  const float quarter = fabsf(centred) - 0.25F;
  const float sine = copysignf(near_sine(0.25F - fabsf(quarter)), centred);
  const float cosine = near_sine(quarter);
  const float speed = 6.28318531F * rate;
  return column % 2 == 0 ? Sloped{sine, speed * cosine} : Sloped{cosine, -speed * sine};
}

TREADLE_FIELD_INLINE Sloped triangle_at(float x, int column) {
  const float rate = 0.5F * static_cast<float>(uint32_t{1} << column);
  const float turns = rate * x + 0.25F * static_cast<float>(column);
  const float centred = turns - floorf(turns) - 0.5F;
  return {4 * fabsf(centred) - 1, copysignf(4 * rate, centred)};
}

// The mass of a quartic kernel around x, and of its copies at x ± 1, that falls into a bin.
TREADLE_FIELD_INLINE Sloped blob_at(float x, int bin, int bin_count) {
  const auto bins = static_cast<float>(bin_count);
  Sloped total{0, 0};
  TREADLE_FIELD_UNROLL for (int edge = 0; edge < 6; ++edge) {
    const int place = bin + edge % 2 + (edge / 2 - 1) * bin_count;
    float distance = static_cast<float>(place) - bins * x;
    distance = distance > 1 ? 1 : distance;
    distance = distance < -1 ? -1 : distance;
    const float square = distance * distance;
    const float sign = edge % 2 == 0 ? -15.0F / 16 : 15.0F / 16;
    total.value += sign * distance * (1 - square * (2.0F / 3 - square * 0.2F));
    total.slope -= sign * bins * (1 - square) * (1 - square);
  }
  return total;
}

template <Part::Kind Kind>
TREADLE_FIELD_INLINE Sloped separable_at(const Part& part, float x, int column) {
  if constexpr (Kind == Part::Kind::frequency) return frequency_at(x, column);
  if constexpr (Kind == Part::Kind::triangle) return triangle_at(x, column);
  if constexpr (Kind == Part::Kind::blob) return blob_at(x, column, part.count);
  return {x * part.scale + part.offset, part.scale};
}

// The real spherical harmonics are a polynomial in z times a part of (x + iy)^order. Within an
// order, the polynomial of a band is rise(band) × (z × the last − the one before ÷ rise(band − 1)).
TREADLE_FIELD_INLINE float harmonic_rise(int band, int order) {
  return sqrtf(static_cast<float>(4 * band * band - 1) /
               static_cast<float>(band * band - order * order));
}
// The constant with which an order starts, from that of the order before.
TREADLE_FIELD_INLINE float harmonic_start(int order, float before) {
  if (order == 0) return 0.282094792F;
  return -before * sqrtf(order == 1 ? 3 : 1 + 0.5F / static_cast<float>(order));
}

// Calls visit(column, value, by x, by y, by z) for the direction 2 × inputs − 1.
template <class Visit>
TREADLE_FIELD_INLINE void for_harmonics(int degree, const float* inputs, Visit visit) {
  const float x = 2 * inputs[0] - 1;
  const float y = 2 * inputs[1] - 1;
  const float z = 2 * inputs[2] - 1;
  float real = 1;
  float imaginary = 0;
  float real_slope = 0;  // both by the first input
  float imaginary_slope = 0;
  float start = 0;
  TREADLE_FIELD_UNROLL for (int order = 0; order < max_degree; ++order) {
    start = harmonic_start(order, start);
    Sloped height{start, 0};
    Sloped lower{0, 0};  // the band before, over this band's rise
    TREADLE_FIELD_UNROLL for (int band = order; band < max_degree; ++band) {
      if (band >= degree) break;
      const int middle = band * (band + 1);
      visit(middle + order, height.value * real, height.value * real_slope,
            -height.value * imaginary_slope, height.slope * real);
      if (order > 0) {
        visit(middle - order, height.value * imaginary, height.value * imaginary_slope,
              height.value * real_slope, height.slope * imaginary);
      }
      const float rise = harmonic_rise(band + 1, order);
      const Sloped next{rise * (z * height.value - lower.value),
                        rise * (2 * height.value + z * height.slope - lower.slope)};
      lower = {height.value * (1 / rise), height.slope * (1 / rise)};
      height = next;
    }
    real_slope = static_cast<float>(2 * order + 2) * real;
    imaginary_slope = static_cast<float>(2 * order + 2) * imaginary;
    const float turned = real * x - imaginary * y;
    imaginary = real * y + imaginary * x;
    real = turned;
  }
}

// Column `index` of a sum or a product, without the run `omitted`.
TREADLE_FIELD_INLINE float reduced(const Part& part, const float* columns, int index,
                                   int omitted = -1) {
  const bool adds = part.kind == Part::Kind::sum;
  float total = adds ? 0 : 1;
  for (int run = 0; run < part.dims; ++run) {
    const float value = columns[part.input + run * part.count + index];
    if (run != omitted) total = adds ? total + value : total * value;
  }
  return total;
}

// Passes the gradients of a sum's or a product's columns on to those of its runs.
TREADLE_FIELD_INLINE void spread(const Part& part, const float* columns, float* gradients) {
  for (int run = 0; run < part.dims; ++run) {
    for (int index = 0; index < part.count; ++index) {
      const float slope = part.kind == Part::Kind::sum ? 1 : reduced(part, columns, index, run);
      gradients[part.input + run * part.count + index] = slope * gradients[part.column + index];
    }
  }
}

// A cell that is NaN or has no int32 counts as 0.
inline constexpr float cell_limit = 2147483648.0F;

// In [0, 1). Stochastic interpolation takes the upper corner along each axis whose weight is above.
TREADLE_FIELD_INLINE float corner_threshold(int64_t sample, int level) {
  uint32_t bits = static_cast<uint32_t>(sample) * 0x9E3779B1U + level * 0x7F4A7C15U;
  bits = (bits ^ bits >> 16) * 0x85EBCA6BU;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
  return static_cast<float>((bits ^ bits >> 16) >> 8) * (1.0F / 16777216);
}

// Six or more outputs are two colours, which add up.
TREADLE_FIELD_INLINE float luminance_of(const float* outputs, int count) {
  float total = 0;
  for (int first = 0; first < 6 && first + 3 <= count; first += 3) {
    total += 0.299F * outputs[first] + 0.587F * outputs[first + 1] + 0.114F * outputs[first + 2];
  }
  return total;
}

// One output's share of a loss, before the mean. A relative loss's divisor counts as a constant.
TREADLE_FIELD_INLINE Sloped loss_term(Loss loss, float output, float target, float pdf,
                                      float luminance) {
  if (loss == Loss::cross_entropy) return {-target * logf(output) / pdf, -target / output / pdf};
  if (loss == Loss::variance) {
    const float factor = target * target / pdf;
    return {factor / output - factor / pdf, -factor / (output * output)};
  }
  float divisor = 1;
  if (loss == Loss::relative_l2) divisor = output * output + loss_epsilon;
  if (loss == Loss::relative_l2_luminance) divisor = luminance * luminance + loss_epsilon;
  if (loss == Loss::relative_l1) divisor = fabsf(output) + loss_epsilon;
  if (loss == Loss::mape) divisor = fabsf(target) + loss_epsilon;
  if (loss == Loss::smape) divisor = 0.5F * (fabsf(output) + fabsf(target)) + loss_epsilon;
  const float weight = 1 / (divisor * pdf);
  const float error = output - target;
  if (loss == Loss::l2 || loss == Loss::relative_l2 || loss == Loss::relative_l2_luminance) {
    return {error * error * weight, 2 * error * weight};
  }
  return {fabsf(error) * weight, error == 0 ? 0 : copysignf(1, error) * weight};
}

// One pass over a batch. All arrays are contiguous, with a row for each sample. A result that isn't
// wanted is null; the others are overwritten.
struct PassArgs {
  int64_t count = 0;
  const float* inputs = nullptr;
  const float* parameters = nullptr;
  float* outputs = nullptr;  // only if nothing below is given

  const float* given = nullptr;  // the outputs' gradients, or with a loss the targets
  const float* pdf = nullptr;    // of the targets' shape, or null
  float* loss = nullptr;
  float* input_gradients = nullptr;
  float* parameter_gradients = nullptr;
};

}  // namespace treadle::fields
