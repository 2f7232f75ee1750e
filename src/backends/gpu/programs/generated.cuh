#pragma once

// All that a generated source includes. That defines a struct, `Code`, with:
//
//   Index, loads, stores, constants, reduction, totals
//   dtypes[], accesses[]                    of each operand
//   compute(loaded, constants, results)     for one position

#include "backends/gpu/device/arguments.cuh"
#include "backends/gpu/programs/walk.cuh"

namespace treadle::gpu::programs {

template <Opcode Op, DType From, DType To>
__device__ Word apply(Word x, Word y) {
  if constexpr (From == DType::float64) {
    return operate<Op, double>({x, From}, {y, From}, To);
  } else if constexpr (is_floating(From)) {
    return operate<Op, float>({x, From}, {y, From}, To);
  } else if constexpr (has_signed_lanes(From)) {
    return operate<Op, int64_t>({x, From}, {y, From}, To);
  } else {
    return operate<Op, uint64_t>({x, From}, {y, From}, To);
  }
}

// An unsigned integer of that size.
template <int64_t Bytes>
__device__ auto element_of_size() {
  if constexpr (Bytes == 1) {
    return uint8_t{};
  } else if constexpr (Bytes == 2) {
    return uint16_t{};
  } else if constexpr (Bytes == 4) {
    return uint32_t{};
  } else {
    return uint64_t{};
  }
}

template <class Code>
inline constexpr int results_of = Code::stores + (Code::reduction == Reduction::none ? 0 : 1);

// Starts as ProgramArgs does, but is short, since launching costs more with each byte. The host
// always adds one constant, so that there are some.
template <class Code>
struct GeneratedArgs {
  Walk walk;
  Operand operands[Code::loads + results_of<Code>];
  Word constants[Code::constants + 1];
};

template <class Code>
struct Generated {
  using Index = typename Code::Index;
  static constexpr int capacity = Code::loads + results_of<Code>;
  using Values = Word[group_size][capacity];

  const GeneratedArgs<Code>& args;

  __device__ const Walk& walk() const { return args.walk; }
  __device__ const Operand& operand(int index) const { return args.operands[index]; }
  __device__ int last_operand() const { return capacity - 1; }
  __device__ int totals() const { return Code::totals; }
  __device__ Reducer reducer() const {
    constexpr DType dtype = Code::dtypes[capacity - 1];
    return {Code::reduction, dtype};
  }

  template <class Visit>
  __device__ void each_operand(Visit visit) const {
#pragma unroll
    for (int index = 0; index < capacity; ++index) visit(index);
  }

  // One branch holds all the loads, so that they are in flight together.
  __device__ void run(const Cursor<Generated>& cursor, Word* terms) const {
    Values values;
    const bool whole = cursor.count == group_size;
    if (whole) {
      load<true>(cursor, values);
    } else {
      load<false>(cursor, values);
    }
#pragma unroll
    for (int i = 0; i < group_size; ++i) {
      Code::compute(values[i], args.constants, values[i] + Code::loads);
      terms[i] = values[i][capacity - 1];
    }
    if (whole) {
      store<true>(cursor, values);
    } else {
      store<false>(cursor, values);
    }
  }

  // Of operand `Which` and the later ones. A short group is filled up with its first element.
  template <bool Whole, int Which = 0>
  __device__ void load(const Cursor<Generated>& cursor, Values& values) const {
    if constexpr (Which < Code::loads) {
      using Element = decltype(element_of_size<size_of(Code::dtypes[Which])>());
      constexpr Access access = Code::accesses[Which];
      const auto at = [&](int i) {
        return reinterpret_cast<const Element*>(cursor.address(*this, Which, i));
      };
      if constexpr (Whole && access == Access::packed) {
        const auto pack = load_pack<group_size>(at(0));
#pragma unroll
        for (int i = 0; i < group_size; ++i) values[i][Which] = pack[i];
      } else {
#pragma unroll
        for (int i = 0; i < group_size; ++i) {
          values[i][Which] = *at(access != Access::repeated && (Whole || i < cursor.count) ? i : 0);
        }
      }
      load<Whole, Which + 1>(cursor, values);
    }
  }

  template <bool Whole, int Which = Code::loads>
  __device__ void store(const Cursor<Generated>& cursor, const Values& values) const {
    if constexpr (Which < Code::loads + Code::stores) {
      using Element = decltype(element_of_size<size_of(Code::dtypes[Which])>());
      const auto at = [&](int i) {
        return reinterpret_cast<Element*>(cursor.address(*this, Which, i));
      };
      Pack<Element, group_size> pack;
#pragma unroll
      for (int i = 0; i < group_size; ++i) pack[i] = static_cast<Element>(values[i][Which]);
      if constexpr (Whole && Code::accesses[Which] == Access::packed) {
        store_pack(at(0), pack);
      } else {
#pragma unroll
        for (int i = 0; i < group_size; ++i) {
          if (Whole || i < cursor.count) *at(i) = pack[i];
        }
      }
      store<Whole, Which + 1>(cursor, values);
    }
  }
};

template <class Code>
__device__ void run_generated(const GeneratedArgs<Code>& args) {
  if constexpr (Code::reduction == Reduction::none) {
    map_groups(Generated<Code>{args});
  } else {
    reduce_groups(Generated<Code>{args});
  }
}

}  // namespace treadle::gpu::programs
