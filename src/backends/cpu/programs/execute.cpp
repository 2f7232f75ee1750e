// Runs a schedule over a nest, a tile at a time.

#include "backends/cpu/programs/execute.h"

#include "backends/cpu/programs/move.h"
#include "backends/cpu/programs/reduce.h"
#include "backends/cpu/programs/tile_runner.h"

namespace treadle::cpu::programs {

void execute_once(const Schedule& schedule, Inputs inputs, Outputs outputs) {
  const Uniforms uniforms(schedule, inputs);
  for (int output = 0; output < schedule.stores.size(); ++output) {
    const int value = schedule.stores[output];
    move_elements({uniforms[value].data, 0, 0}, {outputs[output].data(), 0, 0}, 1, 1,
                  schedule.values[value].bytes);
  }
}

void execute(const Schedule& schedule, const Nest& nest, Reduction reduction, Inputs inputs,
             Outputs outputs) {
  const Run run(schedule, nest, inputs, outputs);
  if (reduction != Reduction::none) return reduce(run, reduction, outputs.back().dtype());
  share_out(run, nest.kept_tiles, 1, [&](int64_t begin, int64_t end) {
    TileRunner runner(run);
    Position position{};
    for (int64_t tile = begin; tile < end; ++tile) {
      nest.seek(false, tile, position);
      runner.run(position);
    }
  });
}

}  // namespace treadle::cpu::programs
