// Launches the kernels over rows of float32.

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/rows/args.h"

namespace treadle::gpu {
namespace {

// The kernels loop over what is left.
int64_t limited(const Queue& queue, int64_t blocks) {
  return std::min(blocks, int64_t{64} * queue.facts().multiprocessors);
}

bool allows_packs(const float* address) {
  return reinterpret_cast<uintptr_t>(address) % (row_pack * sizeof(float)) == 0;
}

bool allows_packs(int64_t count) {
  return count % row_pack == 0;
}

template <class T>
bool allows_packs(const Rows<T>& rows) {
  return allows_packs(rows.data) && allows_packs(rows.columns) && allows_packs(rows.stride);
}

template <class... Parts>
int width_for(const Parts&... parts) {
  return (allows_packs(parts) && ...) ? row_pack : 1;
}

// For a thread to each item.
Launch over_items(const Queue& queue, int64_t count, int variant) {
  return {.blocks = {limited(queue, divide_up(count, row_threads))},
          .threads = row_threads,
          .variant = variant};
}

// A team is just large enough to hold its row in registers, if a block can.
template <class Args>
void launch_teams(Device device, Args args, int width) {
  if (args.input.rows == 0 || args.input.columns == 0) return;
  Queue queue(device);
  const int64_t warp_size = queue.facts().warp_size;
  const auto needed = static_cast<unsigned>(std::min<int64_t>(
      divide_up(args.input.columns / width, RowTeam::held_packs), RowTeam::max_threads));
  const int64_t team = needed > warp_size ? round_up(needed, warp_size) : std::bit_ceil(needed);
  const int64_t threads =
      team > warp_size
          ? team
          : std::min<int64_t>(round_up(args.input.rows * team, warp_size), row_threads);
  args.team = {static_cast<int32_t>(team)};
  queue.launch(args, {.blocks = {limited(queue, divide_up(args.input.rows, threads / team))},
                      .threads = static_cast<int>(threads),
                      .variant = width});
}

}  // namespace

void GpuBackend::norm(const NormArgs& args) const {
  launch_teams(
      device(),
      NormRowsArgs{args.input, args.output, args.gain, args.bias, args.epsilon, args.kind, {}},
      width_for(args.input, args.output, args.gain, args.bias));
}

void GpuBackend::softmax(InputRows input, bool logarithm, OutputRows output) const {
  launch_teams(device(), SoftmaxRowsArgs{input, output, logarithm, {}}, width_for(input, output));
}

void GpuBackend::rotary_angles(const int32_t* positions, const float* frequencies, float magnitude,
                               OutputRows angles) const {
  Queue queue(device());
  queue.launch(RotaryAnglesArgs{queue.table(std::span(positions, angles.rows)), frequencies,
                                magnitude, angles},
               over_items(queue, angles.rows * (angles.columns / 2), 0));
}

void GpuBackend::rotate(InputRows heads, int64_t head_size, InputRows angles,
                        OutputRows output) const {
  const int64_t half = angles.columns / 2;
  const int width = width_for(heads, angles, output, half, head_size);
  Queue queue(device());
  queue.launch(RotateArgs{heads, head_size, angles, output},
               over_items(queue, heads.rows * (heads.columns / head_size) * (half / width), width));
}

void GpuBackend::take_rows(InputRows input, const int32_t* indices, OutputRows output) const {
  Queue queue(device());
  const int width = width_for(input, output);
  queue.launch(TakeRowsArgs{input, queue.table(std::span(indices, output.rows)), output},
               over_items(queue, output.rows * (output.columns / width), width));
}

void GpuBackend::pool(InputRows input, std::span<const int64_t> lengths, Pooling pooling,
                      OutputRows output) const {
  std::vector<int64_t> bounds(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), bounds.begin() + 1);
  Queue queue(device());
  const int width = width_for(input, output);
  const int64_t strips = divide_up(output.columns / width, PoolRowsArgs::strip_packs);
  queue.launch(PoolRowsArgs{input, queue.table<int64_t>(bounds), output, pooling},
               over_items(queue, output.rows * strips * row_threads, width));
}

}  // namespace treadle::gpu
