#include "backends/cpu/programs/nest.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"

namespace treadle::cpu::programs {
namespace {

using program_loops::bring_forward;
using program_loops::transposed_loop;
using Loops = program_loops::Loops<Loop>;

// Keeps slots from all falling into the same cache sets.
constexpr int64_t slot_gap = 64;
// A tile's side where some operand is transposed: two cache lines of floats.
constexpr int64_t square_side = 32;

// Tiles are whole granules where they can be, so that operands are used where they lie.
void choose_tile(Loops& loops, int operands, int64_t capacity) {
  int64_t widest = capacity;
  if (const int transposed = transposed_loop(loops, operands); transposed != 0) {
    bring_forward(loops, transposed, 1);
    widest =
        std::max(capacity / std::min(loops[1].size, square_side) / granule, int64_t{1}) * granule;
  }
  if (loops[0].size * loops[1].size < 4 * granule) {
    const auto* longest = std::ranges::max_element(loops.begin() + 1, loops.end(), {}, &Loop::size);
    bring_forward(loops, static_cast<int>(longest - loops.begin()), 1);
  }
  const int64_t columns = std::min(loops[0].size, widest);
  int64_t rows = capacity / columns;
  if (rows < loops[1].size) {
    const int64_t multiple = granule / std::gcd(granule, columns);
    if (rows >= multiple) rows -= rows % multiple;
  }
  loops[0].tile = columns;
  loops[1].tile = std::min(rows, loops[1].size);
}

}  // namespace

Nest::Nest(const Program& program, const Schedule& schedule, Inputs inputs, Outputs outputs) {
  program_loops::Loaded loaded;
  for (const Load& load : schedule.loads) loaded.push_back(load.input);
  program_loops::find_loops(program, loaded, inputs, outputs, loops);
  while (loops.size() < 2) loops.push_back({.size = 1});

  int64_t capacity = max_tile;
  while (schedule.slot_count * (capacity * schedule.slot_bytes + slot_gap) > scratch_bytes) {
    capacity /= 2;
  }
  choose_tile(loops, loaded.size() + schedule.stores.size(), capacity);
  const int64_t elements = round_up(loops[0].tile * loops[1].tile, granule);
  slot_stride = elements * schedule.slot_bytes + slot_gap;
  for (Loop& loop : loops) {
    loop.tiles = loop.tile == loop.size ? 1 : divide_up(loop.size, loop.tile);
    (loop.reduced ? reduced_tiles : kept_tiles) *= loop.tiles;
  }
}

void Nest::seek(bool reduced, int64_t index, Position& position) const {
  for (int level = 0; level < loops.size(); ++level) {
    const Loop& loop = loops[level];
    if (loop.reduced != reduced || loop.tiles == 1) continue;
    const int64_t carry = index < loop.tiles ? 0 : index / loop.tiles;
    position[level] = (index - carry * loop.tiles) * loop.tile;
    index = carry;
  }
}

}  // namespace treadle::cpu::programs
