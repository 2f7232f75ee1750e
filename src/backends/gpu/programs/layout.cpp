#include "backends/gpu/programs/layout.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/float16.h"

namespace treadle::gpu::programs {
namespace {

static_assert(max_loops == Shape::max_rank && max_operands == program_loops::max_operands &&
              max_results == Program::max_outputs && max_steps == Program::max_instructions);
// After a long array of structs, g++ 12 would clear the wrong bytes as padding.
static_assert(std::has_unique_object_representations_v<ProgramArgs>);

struct Loop {
  int64_t size;
  bool reduced;
  int64_t strides[max_operands];
};
using Loops = program_loops::Loops<Loop>;

// Beyond this, blocks loop.
constexpr int64_t max_blocks = 1 << 22;
// Leaves room to step past the end in 32 bits.
constexpr int64_t narrow_limit = 1 << 30;
// A reduction is split until it has this many threads for each multiprocessor: two rounds or more.
constexpr int64_t threads_to_fill = 4096;
// Groups of floats in a cache line, and in the longest run that a warp reads at once.
constexpr int64_t line_groups = 8;
constexpr int64_t run_groups = 32;

Word constant_bits(const Instruction& instruction) {
  const DType dtype = instruction.dtype;
  if (dtype == DType::boolean) return instruction.immediate != 0 ? 1 : 0;
  if (size_of(dtype) == 8) return instruction.immediate;
  if (is_integer(dtype)) return instruction.immediate & ((Word{1} << 8 * size_of(dtype)) - 1);
  const auto value = static_cast<float>(std::bit_cast<double>(instruction.immediate));
  if (dtype == DType::float32) return std::bit_cast<uint32_t>(value);
  return dtype == DType::float16 ? float_to_float16(value) : float_to_bfloat16(value);
}

// Steps beyond those that an opcode reads repeat its first.
Word steps_read(const Instruction& instruction) {
  Word field = 0;
  for (int index = 0; index < 3; ++index) {
    const bool read = index < operand_count(instruction.opcode);
    field |= Word{instruction.operands[read ? index : 0]} << 8 * index;
  }
  return field;
}

void list_steps(const Program& program, Listing& listing, program_loops::Loaded& loaded) {
  for (const Instruction& instruction : program.code) {
    const int step = listing.steps++;
    listing.opcodes[step] = instruction.opcode;
    listing.dtypes[step] = instruction.dtype;
    if (instruction.opcode == Opcode::load) {
      const auto input = static_cast<uint8_t>(instruction.immediate);
      const auto operand = std::ranges::find(loaded, input) - loaded.begin();
      if (operand == loaded.size()) loaded.push_back(input);
      listing.fields[step] = operand;
      listing.operand_dtypes[operand] = instruction.dtype;
    } else {
      const bool constant = instruction.opcode == Opcode::constant;
      listing.fields[step] = constant ? constant_bits(instruction) : steps_read(instruction);
    }
  }
  listing.loads = listing.operands = loaded.size();
  for (const uint8_t result : program.results) {
    listing.results[listing.operands - listing.loads] = result;
    listing.operand_dtypes[listing.operands++] = program.code[result].dtype;
  }
  listing.reduction = program.reduction;
  listing.stores = program.results.size() - (program.reduction == Reduction::none ? 0 : 1);
}

// Where an operand is transposed, a block takes a square, so that both sides use whole sectors.
// Rows are cut for that if they divide evenly.
void take_squares(Loops& loops, int operands) {
  const int transposed = program_loops::transposed_loop(loops, operands);
  if (transposed == 0) return;
  program_loops::bring_forward(loops, transposed, 1);
  const int64_t side = std::gcd(loops[0].size, line_groups * group_size);
  if (side < 2 * group_size || side == loops[0].size || loops.size() == max_loops) return;
  Loop outer = loops[0];
  outer.size /= side;
  for (int64_t& stride : outer.strides) stride *= side;
  loops[0].size = side;
  program_loops::bring_forward(loops, loops.push_back(outer), 2);
}

Extent extent_of(int64_t size) {
  if (size == 0 || size > narrow_limit) return {size};
  const auto shift = static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(size - 1)));
  const int64_t multiplier = (((int64_t{1} << shift) - size) << 32) / size + 1;
  return {size, static_cast<uint32_t>(multiplier), shift};
}

// The space that has the innermost loop comes first.
void list_loops(const Loops& loops, ProgramArgs& args) {
  Walk& walk = args.walk;
  walk.row_length = loops[0].size;
  int next = 0;
  for (const bool reduced : {loops[0].reduced, !loops[0].reduced}) {
    Space& space = reduced ? walk.reduced : walk.kept;
    space = {next, next, 1};
    for (const Loop& loop : loops) {
      if (loop.reduced != reduced) continue;
      walk.loops[next] = extent_of(next == 0 ? divide_up(loop.size, group_size) : loop.size);
      for (int operand = 0; operand < args.listing.operands; ++operand) {
        args.operands[operand].strides[next] = loop.strides[operand];
      }
      space.count *= walk.loops[next].size;
      space.end = ++next;
    }
  }
}

bool needs_64_bits(const Loops& loops, const ProgramArgs& args) {
  for (int operand = 0; operand < args.listing.operands; ++operand) {
    int64_t reach = 0;
    for (const Loop& loop : loops) reach += std::abs(loop.strides[operand]) * (loop.size - 1);
    if (reach > INT32_MAX) return true;
  }
  const Walk& walk = args.walk;
  return std::max({walk.row_length, walk.kept.count, walk.reduced.count}) > narrow_limit;
}

Launch grid_to_map(const Walk& walk, const DeviceFacts& facts) {
  const int64_t count = walk.kept.count;
  return {.blocks = {std::min(divide_up(count, max_threads), max_blocks)},
          .threads = static_cast<int>(
              round_up(std::clamp<int64_t>(count, 1, max_threads), facts.warp_size))};
}

// The least power of two that is at least `count`, or else `most`.
int64_t lanes_for(int64_t count, int64_t most) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::min(count, most))));
}

// Neighbouring threads first follow memory, whether that is reduced or kept. Then, while the GPU
// has room, more lanes share each total, and then more blocks.
Launch grid_to_reduce(Walk& walk, const DeviceFacts& facts) {
  const int64_t kept = walk.kept.count;
  const int64_t reduced = walk.reduced.count;
  if (kept == 0) return {.blocks = {0}};
  const int64_t wanted = divide_up(facts.multiprocessors * threads_to_fill, kept);
  const int64_t low = reduces_groups(walk) ? lanes_for(walk.loops[0].size, run_groups) : 1;
  const int64_t most_lanes = max_threads / lanes_for(kept, divide_up(line_groups, low));
  const int64_t lanes = std::max(low, lanes_for(std::min(wanted, reduced / 2), most_lanes));
  const int64_t kept_lanes =
      std::max(lanes_for(kept, max_threads / lanes), facts.warp_size / lanes);
  walk.low_bits = std::countr_zero(static_cast<uint64_t>(low));
  walk.kept_bits = std::countr_zero(static_cast<uint64_t>(kept_lanes));
  const int64_t tiles = divide_up(kept, kept_lanes);
  // A lane takes 4 groups or more, and later joins 16 splits at most.
  const int64_t splits = std::min({wanted / lanes, reduced / (4 * lanes), 16 * lanes});
  return {.blocks = {std::min(tiles, max_blocks),
                     splits > 1 && tiles <= Queue::counter_count ? splits : 1},
          .threads = static_cast<int>(lanes * kept_lanes)};
}

const Tensor& tensor_of(int operand, const program_loops::Loaded& loaded, Inputs inputs,
                        Outputs outputs) {
  return operand < loaded.size() ? inputs[loaded[operand]] : outputs[operand - loaded.size()];
}

// See GeneratedArgs.
void launch_generated(Queue& queue, Kernel kernel, const ProgramArgs& args, const Launch& grid) {
  const Listing& listing = args.listing;
  Word packed[sizeof args / sizeof(Word)];
  size_t count = (offsetof(ProgramArgs, operands) + listing.operands * sizeof(Operand)) / 8;
  std::memcpy(packed, &args, count * sizeof(Word));
  for (int step = 0; step < listing.steps; ++step) {
    if (listing.opcodes[step] == Opcode::constant) packed[count++] = listing.fields[step];
  }
  packed[count] = 0;
  queue.launch(kernel, packed, generated_args_bytes(listing), grid);
}

}  // namespace

Layout::Layout(const Program& program, Inputs inputs, Outputs outputs, const DeviceFacts& facts) {
  list_steps(program, args.listing, loaded);
  Loops loops;
  program_loops::find_loops(program, loaded, inputs, outputs, loops);
  if (loops.empty()) loops.push_back({.size = 1});
  const bool reduces = program.reduction != Reduction::none;
  if (!reduces) take_squares(loops, args.listing.operands);
  list_loops(loops, args);
  wide = needs_64_bits(loops, args);
  grid = reduces ? grid_to_reduce(args.walk, facts) : grid_to_map(args.walk, facts);
  for (int operand = 0; operand < args.listing.operands; ++operand) {
    const int64_t offset = tensor_of(operand, loaded, inputs, outputs).byte_offset();
    args.operands[operand].data = reinterpret_cast<unsigned char*>(offset);
  }
}

void Layout::point_to(Inputs inputs, Outputs outputs) {
  for (int operand = 0; operand < args.listing.operands; ++operand) {
    const Tensor& tensor = tensor_of(operand, loaded, inputs, outputs);
    auto* data = reinterpret_cast<unsigned char*>(tensor.data());
    // The access would leave the GPU unusable.
    if (reinterpret_cast<uintptr_t>(data) % size_of(tensor.dtype()) != 0) {
      fail<UnsupportedError>(
          "a tensor on {} has elements of {} bytes, at an address that is no multiple of that; "
          "make an aligned copy of its memory first",
          to_string(tensor.device()), size_of(tensor.dtype()));
    }
    args.operands[operand].data = data;
  }
}

void Layout::launch(Queue& queue, Kernel generated) {
  Walk& walk = args.walk;
  if (grid.blocks.y > 1) {
    const int64_t totals = walk.kept.count * (reduces_groups(walk) ? 1 : group_size);
    walk.partials = queue.scratch<Word>(grid.blocks.y * totals);
    walk.counters = queue.counters();
  }
  if (generated != nullptr) return launch_generated(queue, generated, args, grid);
  grid.variant = program_variant(args.listing.reduction != Reduction::none, wide);
  queue.launch(args, grid);
}

int generated_args_bytes(const Listing& listing) {
  const auto constants =
      std::count(listing.opcodes, listing.opcodes + listing.steps, Opcode::constant);
  return static_cast<int>(sizeof(Walk) + listing.operands * sizeof(Operand) +
                          (constants + 1) * sizeof(Word));
}

}  // namespace treadle::gpu::programs
