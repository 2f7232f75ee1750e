// Runs any program, with no compiler. A thread keeps each step's value in its local memory.

#include "backends/gpu/device/arguments.cuh"
#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/programs/walk.cuh"

namespace treadle::gpu::programs {
namespace {

template <class T>
__device__ Word interpret_as(Opcode opcode, DType from, DType to, Word left, Word right) {
  const Number<T> x(left, from);
  const Number<T> y(right, from);
  switch (opcode) {
#define TREADLE_CASE(name, operands) \
  case Opcode::name:                 \
    return operate<Opcode::name>(x, y, to);
    TREADLE_OPCODES(TREADLE_CASE)
#undef TREADLE_CASE
  }
  return 0;
}

// One copy of all the formulas serves every kernel here.
__device__ __attribute__((noinline)) Word interpret(Opcode opcode, DType from, DType to, Word x,
                                                    Word y) {
  if (from == DType::float64) return interpret_as<double>(opcode, from, to, x, y);
  if (is_floating(from)) return interpret_as<float>(opcode, from, to, x, y);
  if (has_signed_lanes(from)) return interpret_as<int64_t>(opcode, from, to, x, y);
  return interpret_as<uint64_t>(opcode, from, to, x, y);
}

template <class IndexType>
struct Interpreter {
  using Index = IndexType;
  static constexpr int capacity = max_operands;

  const ProgramArgs& args;

  __device__ const Walk& walk() const { return args.walk; }
  __device__ const Operand& operand(int index) const { return args.operands[index]; }
  __device__ int last_operand() const { return args.listing.operands - 1; }
  __device__ int totals() const { return reduces_groups(args.walk) ? 1 : group_size; }
  __device__ Reducer reducer() const {
    return {args.listing.reduction, args.listing.operand_dtypes[last_operand()]};
  }

  template <class Visit>
  __device__ void each_operand(Visit visit) const {
#pragma unroll 1
    for (int index = 0; index < args.listing.operands; ++index) visit(index);
  }

  __device__ void run(const Cursor<Interpreter>& cursor, Word* terms) const {
    const Listing& listing = args.listing;
    Word values[max_steps];
#pragma unroll 1
    for (int element = 0; element < cursor.count; ++element) {
#pragma unroll 1
      for (int step = 0; step < listing.steps; ++step) {
        values[step] = value_of(step, values, cursor, element);
      }
#pragma unroll 1
      for (int store = 0; store < listing.stores; ++store) {
        const int target = listing.loads + store;
        store_element(cursor.address(*this, target, element), listing.operand_dtypes[target],
                      values[listing.results[store]]);
      }
      terms[element] = values[listing.results[last_operand() - listing.loads]];
    }
  }

  __device__ Word value_of(int step, const Word* values, const Cursor<Interpreter>& cursor,
                           int element) const {
    const Listing& listing = args.listing;
    const Opcode opcode = listing.opcodes[step];
    const Word field = listing.fields[step];
    if (opcode == Opcode::constant) return field;
    const int first = step_read(field, 0);
    if (opcode == Opcode::load) {
      return load_element(cursor.address(*this, first, element), listing.dtypes[step]);
    }
    const Word x = values[first];
    const Word y = values[step_read(field, 1)];
    if (opcode == Opcode::where) return where(x, y, values[step_read(field, 2)]);
    return interpret(opcode, listing.dtypes[first], listing.dtypes[step], x, y);
  }
};

template <class Index>
__global__ void __launch_bounds__(max_threads, 2) map_kernel(const ProgramArgs args) {
  map_groups(Interpreter<Index>{in_place(args)});
}

template <class Index>
__global__ void __launch_bounds__(max_threads, 2) reduce_kernel(const ProgramArgs args) {
  reduce_groups(Interpreter<Index>{in_place(args)});
}

const Registered map(map_kernel<int32_t>, program_variant(false, false));
const Registered wide_map(map_kernel<int64_t>, program_variant(false, true));
const Registered reduce(reduce_kernel<int32_t>, program_variant(true, false));
const Registered wide_reduce(reduce_kernel<int64_t>, program_variant(true, true));

}  // namespace
}  // namespace treadle::gpu::programs
