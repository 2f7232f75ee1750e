// Chooses the kernels of a product with a packed weight.

#include "backends/gpu/products/linear.h"

#include <algorithm>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/products/matmul.h"
#include "backends/gpu/products/weights.h"

namespace treadle::gpu {
namespace products {
namespace {

// Each group of rows goes through the weights again, from the cache. Up to about this many weights
// in all, that should cost less than the further launch of the next method.
constexpr int64_t max_repeated_weights = int64_t{8} << 20;
// Beyond these, unpacking a weight should cost less than reading it for each group of rows.
constexpr int64_t max_untiled_rows = 12;
constexpr int64_t max_quantized_rows = 96;
// Tiles of fewer outputs would leave multiprocessors idle.
constexpr int64_t min_tiled_outputs = 2048;
constexpr int64_t max_grid_height = 65535;

DType operands_for(WeightType type, const DeviceFacts& facts) {
  if (type == WeightType::float32 || type == WeightType::int16) return DType::float32;
  return type == WeightType::bfloat16 && facts.bfloat16_tiles ? DType::bfloat16 : DType::float16;
}

bool is_stored_as(WeightType type, DType dtype) {
  if (type == WeightType::float32) return dtype == DType::float32;
  if (type == WeightType::float16) return dtype == DType::float16;
  return type == WeightType::bfloat16 && dtype == DType::bfloat16;
}

std::optional<Method> method_for(const PackedView& weight, int64_t rows, DType operands) {
  const auto repeated = [&](Method method) {
    return divide_up(rows, patch_rows(method)) * weight.stacked_outputs() * weight.inputs;
  };
  if (rows == 1) return Method::one_row;
  if (weight.type == WeightType::int8 || weight.type == WeightType::int4) {
    if (rows <= 4 && repeated(Method::one_row) <= max_repeated_weights) return Method::one_row;
    if (rows <= patch_rows(Method::one_tile)) return Method::one_tile;
    if (rows <= max_quantized_rows) return Method::four_tiles;
  } else if (operands == DType::float32 || !is_stored_as(weight.type, operands)) {
    if (rows > max_untiled_rows) return std::nullopt;
    return is_quantized(weight.type) ? Method::one_row : Method::four_rows;
  } else {
    if (rows <= patch_rows(Method::four_rows) && weight.stacked_outputs() < min_tiled_outputs)
      return Method::four_rows;
    // It reads its input as float32, for half as many outputs.
    if (rows <= patch_rows(Method::converting_tile) ||
        repeated(Method::converting_tile) <= max_repeated_weights / 2)
      return Method::converting_tile;
    if (rows <= patch_rows(Method::four_tiles)) return Method::four_tiles;
  }
  if (repeated(Method::four_tiles) <= max_repeated_weights) return Method::four_tiles;
  return std::nullopt;
}

bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % 16 == 0;
}

template <class T>
bool is_whole_cells(Rows<T> rows) {
  return is_aligned(rows.data) && rows.stride % 4 == 0 && rows.columns % cell_inputs == 0;
}

// The library's fast kernels want aligned rows, and none takes rows that overlap.
template <class T>
bool suits_library(Rows<T> rows) {
  return is_whole_cells(rows) && rows.stride >= rows.columns;
}

class Multiplier {
 public:
  Multiplier(Queue& queue, const LinearArgs& args, const LinearPlan& plan)
      : queue_(queue),
        args_(args),
        plan_(plan),
        weight_(rows_of(args.weight)),
        input_{args.input.data, args.input.stride},
        epilogue_{.bias = args.bias,
                  .residual = args.residual,
                  .output = args.output,
                  .activation = args.activation,
                  .gated = args.weight.gated} {}

  void by_patches(Method method) {
    const bool whole = is_whole_cells(args_.input) &&
                       (method != Method::converting_tile || weight_.inputs == weight_.depth);
    if (method >= Method::one_tile) {
      convert_input(plan_.operands);
    } else if (!whole) {
      convert_input(DType::float32);
    }
    const int64_t width = patch_width(method, weight_.type);
    const int64_t outputs = epilogue_.gated ? width / 2 : width;
    const int64_t patches = divide_up(args_.weight.outputs, outputs);
    const int64_t layers = divide_up(patches, max_grid_height);
    const int64_t row_groups = divide_up(args_.input.rows, patch_rows(method));
    const int64_t warps = warps_for(method, row_groups * patches);
    const int64_t rows_between = epilogue_.gated ? args_.weight.outputs - outputs : 0;
    queue_.launch(PatchArgs{.input = input_.data,
                            .input_stride = input_.stride,
                            .last_row = static_cast<int32_t>(args_.input.rows - 1),
                            .patches = static_cast<uint32_t>(patches),
                            .patch_bytes = outputs * weight_.stride,
                            .partner_bytes = rows_between * weight_.stride,
                            .weight = weight_,
                            .epilogue = epilogue_},
                  {.blocks = {row_groups, divide_up(patches, layers), layers},
                   .threads = static_cast<int>(warps) * queue_.facts().warp_size,
                   .shared_bytes = warps * patch_rows(method) * width * 4,
                   .variant = patch_variant(method, weight_.type)});
  }

  void by_general_products() {
    if (plan_.operands != DType::float32 || !suits_library(args_.input))
      convert_input(plan_.operands);
    const OutputRows output = args_.output;
    const bool fits = !epilogue_.gated && suits_library(output);
    if (fits && plan_.operands != DType::float16 && args_.activation == Activation::none &&
        is_aligned(args_.bias) && suits_library(args_.residual)) {
      multiply_slices(output, args_.bias, args_.residual);
      return;
    }
    OutputRows sums = output;
    if (!fits || args_.residual.data == output.data) {
      sums.stride = sums.columns = round_up(args_.weight.stacked_outputs(), cell_inputs);
      sums.data = queue_.scratch<float>(sums.rows * sums.stride);
    }
    const float* factors = multiply_slices(sums, nullptr, {});
    const int64_t threads = std::min<int64_t>(
        round_up(divide_up(output.columns, finish_items), queue_.facts().warp_size), 256);
    queue_.launch(FinishArgs{{sums.data, sums.rows, sums.columns, sums.stride}, factors, epilogue_},
                  {.blocks = {divide_up(output.columns, threads * finish_items),
                              std::min(output.rows, max_grid_height)},
                   .threads = static_cast<int>(threads)});
  }

 private:
  // As many as let all blocks run at once, in equal passes over the depth.
  int64_t warps_for(Method method, int64_t blocks) const {
    const DeviceFacts& facts = queue_.facts();
    const bool tiled = method >= Method::converting_tile;
    const int64_t most = max_patch_threads(method);
    const int64_t resident = most * resident_blocks(method, weight_.type) * facts.multiprocessors;
    const int64_t threads = std::clamp<int64_t>(resident / blocks, 128, most);
    const int64_t shares =
        divide_up(weight_.inputs, tiled ? depth_multiple : facts.warp_size * cell_inputs);
    return divide_up(shares, divide_up(shares, threads / facts.warp_size));
  }

  void convert_input(DType dtype) {
    const int64_t rows = args_.input.rows;
    const ConvertArgs convert{
        .input = args_.input,
        .aligned = is_whole_cells(args_.input),
        .weight = weight_,
        .output = queue_.scratch<std::byte>(rows * weight_.depth * size_of(dtype)),
        .terms = dtype == DType::float16 ? queue_.scratch<RowTerms>(rows) : nullptr};
    queue_.launch(convert, block_per_row(queue_, rows, weight_, static_cast<int>(dtype)));
    input_ = {convert.output, weight_.depth};
    epilogue_.row_terms = convert.terms;
  }

  // Returns the factors that the columns of the sums still lack, or null.
  const float* multiply_slices(OutputRows sums, const float* bias, InputRows addend) {
    const DType dtype = plan_.operands;
    const bool stored = is_stored_as(weight_.type, dtype);
    const int64_t most = stored ? sums.columns : std::min(plan_.slice_rows, sums.columns);
    void* slice =
        stored ? weight_.data : queue_.scratch<std::byte>(most * weight_.depth * size_of(dtype));
    float* factors =
        !stored && dtype == DType::float16 ? queue_.scratch<float>(sums.columns) : nullptr;
    for (int64_t first = 0; first < sums.columns; first += most) {
      const int64_t count = std::min(most, sums.columns - first);
      const WeightRows rows = rows_from(weight_, first);
      if (factors != nullptr) {
        queue_.launch(UnpackArgs{rows, count, slice, factors + first},
                      block_per_row(queue_, count, rows));
      } else if (!stored) {
        read_rows(queue_, rows, {static_cast<float*>(slice), count, rows.inputs, rows.depth});
      }
      multiply(queue_, dtype,
               {.rows = sums.rows,
                .columns = count,
                .depth = dtype == DType::float32 ? rows.inputs : rows.depth,
                .left = input_,
                .right = {slice, rows.depth},
                .bias = bias != nullptr ? bias + first : nullptr,
                .addend = addend.data != nullptr ? addend.data + first : nullptr,
                .addend_stride = addend.stride,
                .output = sums.data + first,
                .output_stride = sums.stride});
    }
    return factors;
  }

  Queue& queue_;
  const LinearArgs& args_;
  const LinearPlan& plan_;
  WeightRows weight_;
  Lines input_;
  Epilogue epilogue_;
};

}  // namespace

LinearPlan plan_for(const PackedView& weight, int64_t rows, const DeviceFacts& facts) {
  const DType operands = operands_for(weight.type, facts);
  return {method_for(weight, rows, operands), operands, slice_rows_for(rows_of(weight), operands)};
}

void run_linear(Queue& queue, const LinearArgs& args, const LinearPlan& plan) {
  Multiplier multiplier(queue, args, plan);
  if (plan.method) return multiplier.by_patches(*plan.method);
  multiplier.by_general_products();
}

}  // namespace products

void GpuBackend::linear(const LinearArgs& args) const {
  if (args.input.rows == 0) return;
  Queue queue(device());
  products::run_linear(queue, args,
                       products::plan_for(args.weight, args.input.rows, queue.facts()));
}

}  // namespace treadle::gpu
