#pragma once

#include <vector>

#include "backends/cpu/fields/tile.h"

namespace treadle::cpu {

// Between the rows of a tile's buffer.
int64_t tile_stride(int64_t width);

// The matrices, packed for one pass. Threads share it.
class PackedNetwork {
 public:
  PackedNetwork(const fields::Architecture& field, const float* parameters, bool backward);

  // The size of one set of sums for the matrices' gradients, whose rows are whole lines.
  int64_t sum_count() const { return sum_count_; }
  // Adds up that many sets, in order, into the parameters' layout.
  void merge(const float* sums, int64_t sets, float* gradients) const;

 private:
  friend class NetworkTile;
  struct Layer {
    fields::Matrix matrix;
    int64_t outputs = 0;  // the rows that count
    Tensor forward;
    Tensor backward;
    int64_t first_sum = 0;
  };

  const fields::Architecture& field_;
  std::vector<Layer> layers_;
  int64_t sum_count_ = 0;
};

// One thread's activations.
class NetworkTile {
 public:
  NetworkTile(const PackedNetwork& network, bool backward);

  // From the tile's columns. The result lasts until the next call.
  const Activations& forward(const EncodingTile& tile);
  // For the caller to fill, in the layout of those outputs.
  float* output_gradients() const { return gradients_[0]; }
  // Adds to the sums, unless they are null, and fills in the columns' gradients, if wanted.
  void backward(const EncodingTile& tile, float* sums, bool to_columns);

 private:
  const PackedNetwork& network_;
  Tensor memory_;
  std::vector<Activations> activations_;  // after each layer
  float* gradients_[2] = {};
};

}  // namespace treadle::cpu
