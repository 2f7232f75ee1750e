// A batch goes through in rounds of chunks. A thread takes a chunk, and sends each of its tiles
// through the encoding, the network, the loss and back while that stays in the cache. Then a thread
// takes a level, and adds the round's gradients to its entries in the samples' order. The batch's
// size alone decides the chunks, and each has its own sums, so threads change no result.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "backends/cpu/fields/network.h"
#include "backends/cpu/lasting.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle::cpu {
namespace {

using namespace fields;

constexpr int64_t max_chunk_tiles = 12;
constexpr int64_t max_round_chunks = 64;
// For a round's sums, and for its gradients on their way to the levels.
constexpr int64_t round_floats = int64_t{64} << 20;

bool is_level(const Part& part) {
  return part.kind == Part::Kind::level;
}

// What the threads of a pass share.
struct Batch {
  const Architecture& field;
  const Pass& pass;
  const PassArgs& args;
  PackedNetwork network{field, args.parameters, pass.backward};

  std::vector<const Part*> levels;  // that get gradients
  int64_t round_size = 0;
  // Rows of that size: each input, and then each level's block of [samples][features], at the row
  // of its first column.
  Tensor staged;

  Positions staged_positions(int64_t sample) const {
    return {staged.data<float>() + sample % round_size, round_size};
  }
  float* staged_features(const Part& level, int64_t sample) const {
    return staged.data<float>() + (field.input_dims + level.column) * round_size +
           sample % round_size * level.count;
  }
};

template <int Count>
void copy_rows(const float* from, int64_t stride, int64_t rows, float* to) {
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(from + row * stride, Count, to + row * Count);
  }
}

class Worker {
 public:
  explicit Worker(const Batch& batch)
      : batch_(batch), field_(batch.field), args_(batch.args), network_(batch.network, backward()) {
    const int64_t stride = tile_stride(field_.column_count);
    memory_ = Tensor::empty({2 * field_tile * (stride + field_.input_dims)});
    float* columns = memory_.data<float>();
    float* positions = columns + 2 * field_tile * stride;
    tile_ = {.positions = {positions, field_tile},
             .parameters = args_.parameters + field_.matrix_parameters,
             .columns = columns,
             .gradients = columns + field_tile * stride,
             .stride = stride};
    if (batch.pass.input_gradients) {
      tile_.position_gradients = {positions + field_.input_dims * field_tile, field_tile};
    }
  }

  // Returns the sum of the loss's terms.
  double run(int64_t begin, int64_t end, float* sums) {
    double loss = 0;
    for (int64_t first = begin; first < end; first += field_tile) {
      tile_.count = std::min(field_tile, end - first);
      prefetch(args_.inputs, first + field_tile, field_.input_dims);
      if (backward()) prefetch(args_.given, first, field_.output_dims);
      const Activations outputs = forward(first);
      if (!backward()) {
        write_outputs(outputs, first);
        continue;
      }
      loss += seed_gradients(outputs, first);
      const bool to_columns = batch_.pass.input_gradients || !batch_.levels.empty();
      if (has_network()) network_.backward(tile_, sums, to_columns);
      if (to_columns) backpropagate_encoding(first);
    }
    return loss;
  }

 private:
  bool backward() const { return batch_.pass.backward; }
  bool has_network() const { return !field_.matrices.empty(); }

  // A tile's rows, if they are short. Longer ones the hardware finds by itself.
  void prefetch(const float* rows, int64_t first, int64_t dims) const {
    const int64_t end =
        dims <= narrow_outputs ? std::min(first + field_tile, args_.count) * dims : 0;
    for (int64_t i = first * dims; i < end; i += tile_line) __builtin_prefetch(rows + i);
  }

  Activations forward(int64_t first) {
    const int64_t dims = field_.input_dims;
    if (batch_.staged.defined()) tile_.positions = batch_.staged_positions(first);
    for (int64_t dim = 0; dim < dims; ++dim) {
      float* row = tile_.positions[dim];
      const float* given = args_.inputs + first * dims + dim;
      for (int64_t i = 0; i < tile_.count; ++i) row[i] = given[i * dims];
      std::fill(row + tile_.count, row + field_tile, 0.0F);
    }
    // A bare encoding's gradients need only the columns that a product reads.
    const int unused = backward() && !has_network() ? field_.encoded_width : 0;
    for (const Part& part : field_.parts) {
      if (part.column < unused) continue;
      is_level(part) ? encode_level(part, tile_) : encode_part(part, tile_);
    }
    if (has_network()) return network_.forward(tile_);
    return {.values = tile_.columns, .stride = tile_.stride};
  }

  void write_outputs(const Activations& outputs, int64_t first) const {
    const int64_t dims = field_.output_dims;
    for (int64_t i = 0; i < tile_.count; ++i) {
      const float* row = outputs.values + i * outputs.stride;
      float* wanted = args_.outputs + (first + i) * dims;
      // A call to copy so few would take longer than they do.
      for (int64_t dim = 0; dim < std::min(dims, narrow_outputs); ++dim) wanted[dim] = row[dim];
      if (dims > narrow_outputs) std::copy_n(row, dims, wanted);
    }
  }

  double seed_gradients(const Activations& outputs, int64_t first) const {
    const int64_t dims = field_.output_dims;
    float* gradients = has_network() ? network_.output_gradients() : tile_.gradients;
    const float* given = args_.given + first * dims;
    if (batch_.pass.loss != Loss::none) {
      return apply_loss(batch_.pass.loss,
                        {outputs, given, args_.pdf != nullptr ? args_.pdf + first * dims : nullptr,
                         1 / static_cast<float>(args_.count * dims), gradients});
    }
    for (int64_t i = 0; i < tile_.count; ++i) {
      std::copy_n(given + i * dims, dims, gradients + i * outputs.stride);
    }
    return 0;
  }

  void backpropagate_encoding(int64_t first) const {
    const int64_t dims = batch_.pass.input_gradients ? field_.input_dims : 0;
    std::fill_n(tile_.position_gradients.values, dims * field_tile, 0.0F);
    for (const Part& part : field_.parts | std::views::reverse) {
      if (!is_level(part)) {
        backpropagate_part(part, tile_);
      } else if (dims > 0) {
        backpropagate_level(part, tile_);
      }
    }
    for (int64_t dim = 0; dim < dims; ++dim) {
      float* wanted = args_.input_gradients + first * dims + dim;
      for (int64_t i = 0; i < tile_.count; ++i) wanted[i * dims] = tile_.position_gradients[dim][i];
    }
    for (const Part* level : batch_.levels) {
      const int features = level->count;
      const auto copy = features == 1   ? copy_rows<1>
                        : features == 2 ? copy_rows<2>
                        : features == 4 ? copy_rows<4>
                                        : copy_rows<8>;
      copy(tile_.gradients + level->column, tile_.stride, tile_.count,
           batch_.staged_features(*level, first));
    }
  }

  const Batch& batch_;
  const Architecture& field_;
  const PassArgs& args_;
  NetworkTile network_;
  Tensor memory_;
  EncodingTile tile_;
};

int64_t chunk_size(int64_t count) {
  return std::clamp<int64_t>(count / field_tile / 16, 1, max_chunk_tiles) * field_tile;
}

void clear(float* values, int64_t count) {
  parallel_ranges(count, 1 << 16, [values](int64_t begin, int64_t end) {
    std::fill(values + begin, values + end, 0.0F);
  });
}

void scatter_round(const Batch& batch, int64_t first, int64_t count, float* gradients) {
  // The largest go first, so that the threads finish together.
  parallel_for(std::ssize(batch.levels), [&](int64_t index) {
    const Part& level = *batch.levels.rbegin()[index];
    scatter_level(level, {first, count, batch.staged_positions(0), batch.staged_features(level, 0),
                          gradients});
  });
}

void run_backward(Batch& batch) {
  const Architecture& field = batch.field;
  const PassArgs& args = batch.args;
  const bool trains = batch.pass.parameter_gradients;
  for (const Part& part : field.parts) {
    if (trains && is_level(part)) batch.levels.push_back(&part);
  }
  const int64_t chunk = chunk_size(args.count);
  const int64_t sum_count = trains ? batch.network.sum_count() : 0;
  const int64_t staged_rows = batch.levels.empty() ? 0 : field.input_dims + field.column_count;
  const int64_t chunks =
      std::clamp(round_floats / (sum_count + staged_rows * chunk + 1), int64_t{1},
                 std::min(max_round_chunks, divide_up(args.count, chunk)));
  batch.round_size = chunks * chunk;
  if (staged_rows > 0) batch.staged = Tensor::empty({staged_rows, batch.round_size});
  const Tensor sums = Tensor::empty({chunks, sum_count});
  std::vector<double> losses(chunks);
  float* entry_gradients = trains ? args.parameter_gradients + field.matrix_parameters : nullptr;
  if (trains) clear(entry_gradients, field.encoding_parameters);

  for (int64_t first = 0; first < args.count; first += batch.round_size) {
    const int64_t count = std::min(batch.round_size, args.count - first);
    parallel_for(divide_up(count, chunk), [&](int64_t index) {
      float* own = sum_count > 0 ? sums.data<float>() + index * sum_count : nullptr;
      if (first == 0) std::fill_n(own, sum_count, 0.0F);
      const int64_t begin = first + index * chunk;
      losses[index] += Worker(batch).run(begin, std::min(begin + chunk, args.count), own);
    });
    scatter_round(batch, first, count, entry_gradients);
  }
  if (trains) batch.network.merge(sums.data<float>(), chunks, args.parameter_gradients);
  if (args.loss != nullptr) {
    const auto terms = static_cast<double>(args.count * field.output_dims);
    *args.loss = static_cast<float>(std::accumulate(losses.begin(), losses.end(), 0.0) / terms);
  }
}

class CpuFieldKernels final : public FieldKernels {
 public:
  bool fuses(const Architecture& /*field*/, const Pass& /*pass*/) const override { return true; }

  void run(const Architecture& field, const Pass& pass, const PassArgs& args) const override {
    Batch batch{field, pass, args};
    if (pass.backward) return run_backward(batch);
    parallel_ranges(args.count, chunk_size(args.count),
                    [&](int64_t begin, int64_t end) { Worker(batch).run(begin, end, nullptr); });
  }
};

}  // namespace
}  // namespace treadle::cpu

const treadle::fields::FieldKernels& treadle::fields::FieldKernels::on_cpu() {
  return cpu::lasting<cpu::CpuFieldKernels>();
}
