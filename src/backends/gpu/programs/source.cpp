#include "backends/gpu/programs/source.h"

#include <fmt/core.h>

#include <algorithm>

namespace treadle::gpu::programs {
namespace {

Access access_of(const ProgramArgs& args, int index) {
  const Listing& listing = args.listing;
  const Operand& operand = args.operands[index];
  if (index >= listing.loads + listing.stores) return Access::strided;
  // Its groups are all short, so it can share the commonest kernel.
  if (args.walk.row_length < group_size) return Access::packed;
  if (index < listing.loads && operand.strides[0] == 0) return Access::repeated;
  const int64_t bytes = size_of(listing.operand_dtypes[index]);
  auto bits = reinterpret_cast<uintptr_t>(operand.data);
  for (int loop = 1; loop < max_loops; ++loop) bits |= operand.strides[loop];
  const bool aligned = bits % std::min<int64_t>(group_size * bytes, 16) == 0;
  return aligned && operand.strides[0] == bytes ? Access::packed : Access::strided;
}

// `constants` counts those before the step.
std::string expression_of(const Listing& listing, int step, int& constants) {
  const Opcode opcode = listing.opcodes[step];
  if (opcode == Opcode::constant) return fmt::format("given[{}]", constants++);
  const auto read = [&](int index) { return step_read(listing.fields[step], index); };
  if (opcode == Opcode::load) return fmt::format("loaded[{}]", read(0));
  if (opcode == Opcode::where)
    return fmt::format("where(v{}, v{}, v{})", read(0), read(1), read(2));
  return fmt::format("apply<Opcode::{}, DType({}), DType({})>(v{}, v{})", name_of(opcode),
                     static_cast<int>(listing.dtypes[read(0)]),
                     static_cast<int>(listing.dtypes[step]), read(0), read(1));
}

}  // namespace

std::string source_of(const Layout& layout) {
  const Listing& listing = layout.args.listing;
  std::string dtypes;
  std::string accesses;
  for (int operand = 0; operand < listing.operands; ++operand) {
    dtypes += fmt::format("DType({}), ", static_cast<int>(listing.operand_dtypes[operand]));
    accesses += fmt::format("Access({}), ", static_cast<int>(access_of(layout.args, operand)));
  }
  std::string body;
  int constants = 0;
  for (int step = 0; step < listing.steps; ++step) {
    body +=
        fmt::format("    const Word v{} = {};\n", step, expression_of(listing, step, constants));
  }
  for (int result = 0; result < listing.operands - listing.loads; ++result) {
    body += fmt::format("    results[{}] = v{};\n", result, int{listing.results[result]});
  }
  return fmt::format(R"(#include "backends/gpu/programs/generated.cuh"

namespace treadle::gpu::programs {{
struct Code {{
  using Index = int{}_t;
  static constexpr int loads = {}, stores = {}, constants = {}, totals = {};
  static constexpr Reduction reduction = Reduction({});
  static constexpr DType dtypes[] = {{{}}};
  static constexpr Access accesses[] = {{{}}};

  __device__ static void compute(const Word* loaded, const Word* given, Word* results) {{
{}  }}
}};
}}

using Args = treadle::gpu::programs::GeneratedArgs<treadle::gpu::programs::Code>;
static_assert(sizeof(Args) == {});

extern "C" __global__ void __launch_bounds__({}) {}(Args args) {{
  treadle::gpu::programs::run_generated(treadle::gpu::in_place(args));
}}
)",
                     layout.wide ? 64 : 32, listing.loads, listing.stores, constants,
                     reduces_groups(layout.args.walk) ? 1 : group_size,
                     static_cast<int>(listing.reduction), dtypes, accesses, body,
                     generated_args_bytes(listing), max_threads, generated_name);
}

std::string structure_of(const Layout& layout) {
  const Listing& listing = layout.args.listing;
  std::string bytes;
  bytes.reserve(4 + 5 * listing.steps + 2 * listing.operands);
  const auto add = [&](auto... values) { (bytes.push_back(static_cast<char>(values)), ...); };
  add(listing.steps, listing.reduction, layout.wide, reduces_groups(layout.args.walk));
  for (int step = 0; step < listing.steps; ++step) {
    const Word field = listing.opcodes[step] == Opcode::constant ? 0 : listing.fields[step];
    add(listing.opcodes[step], listing.dtypes[step], field, field >> 8, field >> 16);
  }
  for (int operand = 0; operand < listing.operands; ++operand) {
    add(access_of(layout.args, operand));
    if (operand >= listing.loads) add(listing.results[operand - listing.loads]);
  }
  return bytes;
}

}  // namespace treadle::gpu::programs
