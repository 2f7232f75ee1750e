// What comes before and after products: laying weights out, reading them back, converting inputs
// and finishing sums.

#include <type_traits>

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/products/cell_tiles.cuh"
#include "backends/gpu/products/epilogue.cuh"

namespace treadle::gpu::products {
namespace {

constexpr int64_t panel_width = cpu::panel_width;

// Moves one word of a row, from the panel's lane for that output.
__device__ void repack_word(const WeightRows& weight, const std::byte* panel, int64_t lane,
                            int64_t index, std::byte* row) {
  const uint32_t* words = reinterpret_cast<const uint32_t*>(panel) + lane;
  uint32_t& target = reinterpret_cast<uint32_t*>(row)[index];
  if (weight.type == WeightType::float32) {
    target = words[index * panel_width];
  } else if (!is_quantized(weight.type)) {
    const uint16_t* pair =
        reinterpret_cast<const uint16_t*>(panel) + 2 * index * panel_width + lane;
    target = pair[0] | (2 * index + 1 < weight.inputs ? uint32_t{pair[panel_width]} << 16 : 0);
  } else {
    const int block_words = block_inputs(weight.type) * bits_of(weight.type) / 32;
    const int64_t block = index / block_words;
    target = words[(index + block + 1) * panel_width];
    if (index % block_words != 0) return;
    auto* scales = reinterpret_cast<uint16_t*>(row + scales_offset(weight.type, weight.depth));
    scales[block] = static_cast<uint16_t>(words[(index + block) * panel_width] >> 16);
  }
}

__global__ void __launch_bounds__(max_threads) repack_kernel(const RepackArgs args) {
  const int64_t items = args.panel_count * args.words * panel_width;
  for (int64_t item = first_item(); item < items; item += item_step()) {
    const int64_t lane = item % panel_width;
    const int64_t panel = item / panel_width / args.words;
    const int64_t index = args.first_panel + panel;
    const int64_t output = (args.gated ? index / 2 : index) * panel_width + lane;
    if (output >= args.outputs) continue;
    repack_word(args.weight, args.panels + panel * args.panel_bytes, lane,
                item / panel_width % args.words,
                args.weight[output + (args.gated ? index % 2 * args.outputs : 0)]);
  }
}

// Calls `work` with the first input of each of this thread's cells. A warp's lanes have consecutive
// cells, and all take part, so some may be past the end.
template <class Work>
__device__ void for_cells(int inputs, Work work) {
  const int step = static_cast<int>(blockDim.x) * cell_inputs;
#pragma unroll 1
  for (int first = warp_index() * warp_size * cell_inputs; first < inputs; first += step)
    work(first + lane_index() * cell_inputs);
}

template <WeightType Type>
__device__ Floats scaled_levels(const WeightRows& weight, int64_t row, int input) {
  const Cell<Type> cell = load_cell<Type>(weight, weight[row], input / cell_inputs);
  Floats values = levels_of(cell);
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i) values[i] *= cell.scale();
  return values;
}

__device__ Floats scaled_levels_of_any(const WeightRows& weight, int64_t row, int input) {
  if (input >= weight.inputs) return {};
  switch (weight.type) {
    case WeightType::float32:
      return scaled_levels<WeightType::float32>(weight, row, input);
    case WeightType::float16:
      return scaled_levels<WeightType::float16>(weight, row, input);
    case WeightType::bfloat16:
      return scaled_levels<WeightType::bfloat16>(weight, row, input);
    case WeightType::int16:
      return scaled_levels<WeightType::int16>(weight, row, input);
    case WeightType::int8:
      return scaled_levels<WeightType::int8>(weight, row, input);
    default:
      return scaled_levels<WeightType::int4>(weight, row, input);
  }
}

__global__ void __launch_bounds__(max_threads) embedding_kernel(const EmbeddingArgs args) {
  const WeightRows& weight = args.weight;
  share_levels(weight.type);
  for (int64_t row = blockIdx.x; row < args.output.rows; row += gridDim.x) {
    const int64_t id = args.ids != nullptr ? args.ids[row] : row;
    for_cells(weight.inputs, [&](int input) {
      Floats values = scaled_levels_of_any(weight, id, input);
      if (is_quantized(weight.type)) {
        const Floats means = load_floats(weight.means, input, weight.inputs);
        const Floats spreads = load_floats(weight.spreads, input, weight.inputs);
        values = mixed(values, input, weight.inputs);
#pragma unroll
        for (int i = 0; i < cell_inputs; ++i) values[i] = means[i] + spreads[i] * values[i];
      }
#pragma unroll
      for (int i = 0; i < cell_inputs; ++i) {
        if (input + i < weight.inputs) args.output[row][input + i] = values[i] * args.scale;
      }
    });
  }
}

// The block writes the cells that `source` gives. Returns the factor that restores them.
template <class T, class Source>
__device__ float write_row(T* row, int depth, Source source) {
  Scaling scaling;
  if constexpr (std::is_same_v<T, Half>) {
    float largest = 0;
    for_cells(depth, [&](int input) { largest = largest_of(source(input), largest); });
    scaling = scaling_for(block_reduce(largest, Largest()));
  }
  for_cells(depth, [&](int input) {
    const Floats values = source(input);
    if (input >= depth) return;
    if constexpr (std::is_same_v<T, float>) {
      store_pack(row + input, values);
    } else {
      *reinterpret_cast<Words*>(row + input) = words_of<T>(values, scaling.forth);
    }
  });
  return scaling.back;
}

__global__ void __launch_bounds__(max_threads) unpack_kernel(const UnpackArgs args) {
  const WeightRows& weight = args.weight;
  share_levels(weight.type);
  for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
    const float factor =
        write_row(static_cast<Half*>(args.output) + row * weight.depth, weight.depth,
                  [&](int input) { return scaled_levels_of_any(weight, row, input); });
    if (threadIdx.x == 0) args.factors[row] = factor;
  }
}

__device__ Floats load_any_floats(const ConvertArgs& args, int64_t row, int input) {
  const int inputs = args.weight.inputs;
  if (args.aligned) return load_floats(args.input[row], input, inputs);
  Floats values;
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i)
    values[i] = input + i < inputs ? args.input[row][input + i] : 0;
  return values;
}

template <class T>
__global__ void __launch_bounds__(max_threads) convert_kernel(const ConvertArgs args) {
  const WeightRows& weight = args.weight;
  const bool mixes = std::is_same_v<T, Half> && is_quantized(weight.type);
  for (int64_t row = blockIdx.x; row < args.input.rows; row += gridDim.x) {
    RowTerms terms;
    terms.factor =
        write_row(static_cast<T*>(args.output) + row * weight.depth, weight.depth, [&](int input) {
          const Floats values = load_any_floats(args, row, input);
          return mixes ? spread_and_mixed(values, weight, input) : values;
        });
    if (mixes) {
      for_cells(weight.inputs, [&](int input) {
        terms.offset = dot(load_any_floats(args, row, input),
                           load_floats(weight.means, input, weight.inputs), terms.offset);
      });
      terms.offset = block_reduce(terms.offset, Sum());
    }
    if (threadIdx.x == 0 && args.terms != nullptr) args.terms[row] = terms;
  }
}

__global__ void __launch_bounds__(max_threads) finish_kernel(const FinishArgs args) {
  const Epilogue& epilogue = args.epilogue;
  for (int64_t row = blockIdx.y; row < epilogue.output.rows; row += gridDim.y) {
    Ending endings[finish_items];
    float sums[finish_items][2] = {};
    float factors[finish_items][2];
#pragma unroll
    for (int i = 0; i < finish_items; ++i) {
      const int64_t column = (int64_t{blockIdx.x} * finish_items + i) * blockDim.x + threadIdx.x;
      endings[i] = ending_at(epilogue, row, column);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int64_t at = column + half * epilogue.output.columns;
        const bool wanted = endings[i].target != nullptr && (half == 0 || epilogue.gated);
        if (wanted) sums[i][half] = args.sums[row][at];
        factors[i][half] = wanted && args.column_factors != nullptr ? args.column_factors[at] : 1;
      }
    }
#pragma unroll
    for (int i = 0; i < finish_items; ++i) {
      if (endings[i].target == nullptr) continue;
      finish(epilogue, endings[i], sums[i][0] * factors[i][0], sums[i][1] * factors[i][1]);
    }
  }
}

const Registered kernels[] = {
    Registered(repack_kernel),
    Registered(embedding_kernel),
    Registered(unpack_kernel),
    Registered(convert_kernel<float>, static_cast<int>(DType::float32)),
    Registered(convert_kernel<Half>, static_cast<int>(DType::float16)),
    Registered(convert_kernel<Bfloat16>, static_cast<int>(DType::bfloat16)),
    Registered(finish_kernel),
};

}  // namespace
}  // namespace treadle::gpu::products
