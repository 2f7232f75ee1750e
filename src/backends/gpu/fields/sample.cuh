#pragma once

// What one thread does with one sample. Users' device functions hold this text, so it needs only
// the formulas. A part is a type, whose `get()` gives its Part: then columns can be registers.

#include "backends/field_formulas.h"

namespace treadle::fields {

template <class... Each>
struct Parts {};

TREADLE_FIELD_INLINE float activated(Activation activation, float x) {
  switch (activation) {
    case Activation::relu:
      return x < 0 ? 0 : x;
    case Activation::leaky_relu:
      return x > 0 ? x : leak * x;
    case Activation::silu:
      return x / (1 + expf(-x));
    case Activation::exponential:
      return expf(x);
    case Activation::sine:
      return sinf(x);
    case Activation::sigmoid:
      return 1 / (1 + expf(-x));
    case Activation::tanh:
      return tanhf(x);
    case Activation::softplus:
      return fmaxf(x, 0) + log1pf(expf(-sharpness * fabsf(x))) / sharpness;
    case Activation::squareplus:
      return 0.5F * (x + sqrtf(x * x + 4 / (sharpness * sharpness)));
    default:
      return x;
  }
}

// The slope where an activation has that value. It isn't determined for SiLU and sine.
TREADLE_FIELD_INLINE float slope_at_value(Activation activation, float value) {
  const float sharp = sharpness * value;
  switch (activation) {
    case Activation::relu:
      return value > 0 ? 1 : 0;
    case Activation::leaky_relu:
      return value > 0 ? 1 : leak;
    case Activation::exponential:
      return value;
    case Activation::sigmoid:
      return value * (1 - value);
    case Activation::tanh:
      return 1 - value * value;
    case Activation::softplus:
      return -expm1f(-sharp);
    case Activation::squareplus:
      return sharp * sharp / (sharp * sharp + 1);
    default:
      return 1;
  }
}

// The cell of a level that holds a sample. Bit d of a corner's number says whether it is the upper
// one along axis d.
template <class Level>
struct Cell {
  static constexpr int dims = Level::get().dims;
  static constexpr int features = Level::get().count;
  static constexpr int corners =
      Level::get().interpolation == Interpolation::nearest ? 1 : 1 << dims;

  uint32_t lower[dims];
  float upper_weights[dims];
  float slopes[dims];

  TREADLE_FIELD_INLINE explicit Cell(const float* inputs) {
    constexpr Part level = Level::get();
    constexpr bool smooth = level.interpolation == Interpolation::smoothstep;
    TREADLE_FIELD_UNROLL for (int dim = 0; dim < dims; ++dim) {
      const float place = fmaf(level.scale, inputs[level.input + dim], 0.5F);
      const float cell = floorf(place);
      const float fraction = place - cell;
      lower[dim] = static_cast<uint32_t>(static_cast<int>(fabsf(cell) < cell_limit ? cell : 0));
      upper_weights[dim] = smooth ? fraction * fraction * (3 - 2 * fraction) : fraction;
      slopes[dim] = smooth ? level.scale * 6 * fraction * (1 - fraction) : level.scale;
    }
  }

  // Of its first feature, among the encoding's parameters.
  TREADLE_FIELD_INLINE int64_t place_of(int corner) const {
    constexpr Part level = Level::get();
    uint32_t entry = 0;
    TREADLE_FIELD_UNROLL for (int dim = 0; dim < dims; ++dim) {
      const uint32_t term = (lower[dim] + (corner >> dim & 1)) * level.factors[dim];
      entry = level.hashed ? entry ^ term : entry + term;
    }
    return level.first + int64_t{entry % level.size} * features;
  }

  // Or its derivative along an axis.
  TREADLE_FIELD_INLINE float weight_of(int corner, int axis = -1) const {
    float weight = 1;
    TREADLE_FIELD_UNROLL for (int dim = 0; dim < dims; ++dim) {
      const float upper = dim == axis ? slopes[dim] : upper_weights[dim];
      weight *= (corner >> dim & 1) != 0 ? upper : dim == axis ? -upper : 1 - upper;
    }
    return corners == 1 ? 1 : weight;
  }

  TREADLE_FIELD_INLINE int drawn_corner(int64_t sample) const {
    const float threshold = corner_threshold(sample, Level::get().level);
    int corner = 0;
    TREADLE_FIELD_UNROLL for (int dim = 0; dim < dims; ++dim) {
      corner |= upper_weights[dim] > threshold ? 1 << dim : 0;
    }
    return corner;
  }
};

// The encoding's parameters, at a multiple of that many bytes.
template <int Alignment>
struct Tables {
  // A tiled level of an odd size leaves those after it unaligned.
  template <class Level>
  static constexpr int entry_alignment =
      Level::get().first % Level::get().count != 0 ? 4
      : 4 * Level::get().count < Alignment         ? 4 * Level::get().count
                                                   : Alignment;
  template <class Level>
  struct alignas(entry_alignment<Level>) Entry {
    float values[Level::get().count];
  };

  const float* parameters;

  template <class Level>
  TREADLE_FIELD_INLINE Entry<Level> at(int64_t place) const {
    return *reinterpret_cast<const Entry<Level>*>(parameters + place);
  }
};

template <class Of, int Alignment>
TREADLE_FIELD_INLINE void encode_part(const float* inputs, Tables<Alignment> tables,
                                      float* columns) {
  constexpr Part part = Of::get();
  float* own = columns + part.column;
  if constexpr (part.kind == Part::Kind::level) {
    const Cell<Of> cell(inputs);
    TREADLE_FIELD_UNROLL for (int corner = 0; corner < Cell<Of>::corners; ++corner) {
      const auto entry = tables.template at<Of>(cell.place_of(corner));
      TREADLE_FIELD_UNROLL for (int i = 0; i < part.count; ++i) {
        own[i] = fmaf(cell.weight_of(corner), entry.values[i], corner == 0 ? 0 : own[i]);
      }
    }
  } else if constexpr (part.kind == Part::Kind::harmonics) {
    for_harmonics(part.count, inputs + part.input,
                  [own](int index, float value, float, float, float) { own[index] = value; });
  } else if constexpr (part.kind == Part::Kind::constant) {
    TREADLE_FIELD_UNROLL for (int i = 0; i < part.count; ++i) own[i] = part.offset;
  } else if constexpr (part.kind == Part::Kind::sum || part.kind == Part::Kind::product) {
    TREADLE_FIELD_UNROLL for (int i = 0; i < part.count; ++i) own[i] = reduced(part, columns, i);
  } else {
    TREADLE_FIELD_UNROLL for (int i = 0; i < part.dims * part.count; ++i) {
      const float x = inputs[part.input + i / part.count];
      own[i] = separable_at<part.kind>(part, x, i % part.count).value;
    }
  }
}

template <class... Each, int Alignment>
TREADLE_FIELD_INLINE void encode(Parts<Each...> /*parts*/, const float* inputs,
                                 Tables<Alignment> tables, float* columns) {
  (encode_part<Each>(inputs, tables, columns), ...);
}

// Adds what a part's columns give to the gradients of the inputs.
template <class Of, int Alignment>
TREADLE_FIELD_INLINE void add_input_gradients(const float* inputs, Tables<Alignment> tables,
                                              const float* gradients, float* totals) {
  constexpr Part part = Of::get();
  const float* own = gradients + part.column;
  if constexpr (part.kind == Part::Kind::level) {
    if (part.interpolation == Interpolation::nearest) return;
    const Cell<Of> cell(inputs);
    TREADLE_FIELD_UNROLL for (int corner = 0; corner < Cell<Of>::corners; ++corner) {
      const auto entry = tables.template at<Of>(cell.place_of(corner));
      float along = 0;
      TREADLE_FIELD_UNROLL for (int i = 0; i < part.count; ++i) along += entry.values[i] * own[i];
      TREADLE_FIELD_UNROLL for (int axis = 0; axis < part.dims; ++axis) {
        totals[part.input + axis] += along * cell.weight_of(corner, axis);
      }
    }
  } else if constexpr (part.kind == Part::Kind::harmonics) {
    float* axes = totals + part.input;
    for_harmonics(part.count, inputs + part.input,
                  [own, axes](int index, float, float by_x, float by_y, float by_z) {
                    axes[0] += own[index] * by_x;
                    axes[1] += own[index] * by_y;
                    axes[2] += own[index] * by_z;
                  });
  } else if constexpr (part.kind >= Part::Kind::identity && part.kind <= Part::Kind::blob) {
    TREADLE_FIELD_UNROLL for (int i = 0; i < part.dims * part.count; ++i) {
      const int input = part.input + i / part.count;
      totals[input] += own[i] * separable_at<part.kind>(part, inputs[input], i % part.count).slope;
    }
  }
}

template <int Rows, int Columns>
TREADLE_FIELD_INLINE void apply_layer(const float* weights, Activation activation,
                                      const float* inputs, float* outputs) {
  for (int row = 0; row < Rows; ++row) {
    float total = 0;
    TREADLE_FIELD_UNROLL for (int i = 0; i < Columns; ++i) {
      total = fmaf(weights[int64_t{row} * Columns + i], inputs[i], total);
    }
    outputs[row] = activated(activation, total);
  }
}

// A whole field in float32, with no help from other threads.
template <class Code>
TREADLE_FIELD_INLINE void evaluate_alone(const float* inputs, const float* parameters,
                                         float* outputs) {
  constexpr int encoded = Code::encoded_width;
  constexpr int width = Code::width;
  float columns[Code::column_count + 1];
  encode(typename Code::Forward(), inputs, Tables<4>{parameters + Code::matrix_parameters},
         columns);
  if constexpr (Code::matrices == 0) {
    TREADLE_FIELD_UNROLL for (int i = 0; i < encoded; ++i) outputs[i] = columns[i];
  } else if constexpr (Code::matrices == 1) {
    apply_layer<Code::output_dims, encoded>(parameters, Code::output_activation, columns, outputs);
  } else {
    float hidden[width];
    apply_layer<width, encoded>(parameters, Code::activation, columns, hidden);
    const float* weights = parameters + int64_t{width} * encoded;
    for (int layer = 2; layer < Code::matrices; ++layer, weights += int64_t{width} * width) {
      float before[width];
      TREADLE_FIELD_UNROLL for (int i = 0; i < width; ++i) before[i] = hidden[i];
      apply_layer<width, width>(weights, Code::activation, before, hidden);
    }
    apply_layer<Code::output_dims, width>(weights, Code::output_activation, hidden, outputs);
  }
}

}  // namespace treadle::fields
