#pragma once

// The steps that take a tile of samples through a field. A sample's columns and activations are a
// row, so the three products of a layer need no transposition.

#include <cstdint>

#include "backends/field_kernels.h"

namespace treadle::cpu {

// A multiple of every vector's lanes, and of the rows that a product takes at once.
inline constexpr int64_t field_tile = 96;
// The floats in a cache line. A buffer's rows are whole lines.
inline constexpr int64_t tile_line = 16;

// [input dims][stride]. Each row may be read, or written, for a whole tile.
struct Positions {
  float* values = nullptr;
  int64_t stride = 0;

  float* operator[](int64_t dim) const { return values + dim * stride; }
};

struct EncodingTile {
  int64_t count = 0;
  Positions positions;
  const float* parameters = nullptr;  // the encoding's
  float* columns = nullptr;           // [count][stride]
  float* gradients = nullptr;         // of the columns
  int64_t stride = 0;
  Positions position_gradients;  // added to, or null
};

// For any part but a level.
void encode_part(const fields::Part& part, const EncodingTile& tile);
void backpropagate_part(const fields::Part& part, const EncodingTile& tile);

void encode_level(const fields::Part& level, const EncodingTile& tile);
// Only to the positions.
void backpropagate_level(const fields::Part& level, const EncodingTile& tile);

// The feature gradients of a run of samples, on their way to the entries of a level.
struct LevelGradients {
  int64_t first_sample = 0;  // in the batch
  int64_t count = 0;
  Positions positions;
  const float* features = nullptr;  // [count][features]
  float* parameters = nullptr;      // the gradients of the encoding's, added to in order
};

void scatter_level(const fields::Part& level, const LevelGradients& gradients);

// Strides count floats. Columns are computed up to a whole vector.
struct TileProduct {
  enum class Finish : uint8_t {
    store,
    add,
    relu,
    gate,  // zero where `gates`, in the output's layout, aren't positive
  };

  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  const float* left = nullptr;
  int64_t left_row_stride = 0;
  int64_t left_depth_stride = 0;
  const float* right = nullptr;
  int64_t right_line_stride = 0;  // from one line of columns to the next
  int64_t right_depth_stride = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
  Finish finish = Finish::store;
  const float* gates = nullptr;
};

void multiply(const TileProduct& product);

struct Activations {
  float* values = nullptr;
  float* slopes = nullptr;  // or null
  int64_t count = 0;
  int64_t width = 0;
  int64_t stride = 0;
};

// So few outputs would leave most of a vector idle. Each is a dot product instead, with weights in
// [lines of inputs][outputs][tile_line].
inline constexpr int64_t narrow_outputs = 4;
void multiply_narrow(const Activations& inputs, const float* weights, const Activations& outputs);

// Whether `apply_slopes` reads slopes. If not, it reads the values.
constexpr bool needs_slopes(fields::Activation activation) {
  return activation != fields::Activation::none && activation != fields::Activation::relu;
}
// In place. ReLU is left to the product.
void activate(fields::Activation activation, const Activations& rows);
// Multiplies gradients, which have the rows' layout.
void apply_slopes(fields::Activation activation, const Activations& rows, float* gradients);

struct LossTile {
  Activations outputs;
  const float* targets = nullptr;  // contiguous
  const float* pdf = nullptr;      // the same, or null
  float share = 0;                 // of one term in the mean
  float* gradients = nullptr;      // in the outputs' layout
};

// Returns the sum of the terms.
float apply_loss(fields::Loss loss, const LossTile& tile);

}  // namespace treadle::cpu
