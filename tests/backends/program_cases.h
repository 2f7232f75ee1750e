#pragma once

// Programs with their operands, made at random, for the tests of every device.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backends/program_kernels.h"
#include "backends/program_reference.h"

namespace treadle::testing {

struct Case {
  Program program;
  Tensors inputs;
  Tensors outputs;

  uint8_t add(Opcode opcode, DType dtype, uint8_t x = 0, uint8_t y = 0, uint8_t z = 0) {
    return program.code.push_back({opcode, dtype, {x, y, z}});
  }

  uint8_t load(const Tensor& input) {
    inputs.push_back(input);
    return program.code.push_back({Opcode::load, input.dtype(), {}, inputs.size() - 1});
  }

  void store(uint8_t value, const Tensor& output) {
    program.results.push_back(value);
    outputs.push_back(output);
  }

  void reduce(uint8_t value, Reduction reduction, uint32_t axes) {
    program.reduction = reduction;
    program.reduced_axes = axes;
    int64_t count = 1;
    for (int axis = 0; axis < program.shape.rank(); ++axis) {
      if ((axes >> axis & 1) == 0) count *= program.shape[axis];
    }
    store(value, Tensor::empty({count}, program.code[value].dtype));
  }

  // By the reference, with totals rounded.
  std::vector<std::vector<Number>> expected() const {
    auto all = evaluate(program, inputs);
    const DType dtype = outputs.back().dtype();
    if (program.reduction == Reduction::none || !is_floating(dtype)) return all;
    for (Number& total : all.back()) total = cast_to(dtype, total);
    return all;
  }

  // These two are for the CPU.
  std::unique_ptr<BoundProgram> bind() const {
    return ProgramKernels::on_cpu().bind(program, inputs, outputs);
  }

  std::vector<std::vector<Number>> run(bool bound) const {
    if (bound) {
      bind()->run(inputs, outputs);
    } else {
      ProgramKernels::on_cpu().run(program, inputs, outputs);
    }
    return results();
  }

  std::vector<std::vector<Number>> results() const {
    std::vector<std::vector<Number>> all;
    for (const Tensor& output : outputs) {
      std::vector<Number>& elements = all.emplace_back();
      for (int64_t index = 0; index < output.element_count(); ++index) {
        elements.push_back(element(output, output.shape(), index));
      }
    }
    return all;
  }
};

// Numbers at the edges of every dtype.
// clang-format off
inline constexpr Number edges[] = {
    0, -0.0L, 1, -1, 2, 3, 0.5L, -0.5L, 0.49999997L, 2.5L, 63, 64, -128, 255, 65504, 65520, 1e-7L,
    1e-40L, 1 + 0x1p-11L + 0x1p-40L, 0x1p31L, -0x1p31L, 0x1p63L, -0x1p63L, 0x1p64L, 3e38L,
    INFINITY, -INFINITY, NAN};
// clang-format on

inline bool takes(Opcode opcode, DType dtype) {
  if (opcode == Opcode::minimum || opcode == Opcode::maximum || opcode > Opcode::signbit) {
    return true;
  }
  if (opcode < Opcode::minimum) return dtype != DType::boolean;
  if (opcode <= Opcode::if_positive || opcode == Opcode::signbit) return is_floating(dtype);
  return opcode <= Opcode::bitwise_xor ? !is_floating(dtype) : is_integer(dtype);
}

// Whether every device gives the same result, which they don't where a series computes it.
inline bool is_exact(Opcode opcode, DType dtype) {
  const bool series = (opcode >= Opcode::exp && opcode <= Opcode::sigmoid) ||
                      (opcode >= Opcode::atan2 && opcode <= Opcode::logaddexp);
  return !is_floating(dtype) || !(series || opcode == Opcode::pow);
}

class Generator {
 public:
  explicit Generator(unsigned seed, bool exact_only = false)
      : random_(seed), exact_only_(exact_only) {}

  int below(int64_t count) { return static_cast<int>(random_() % count); }

  // Ordinary numbers, and edges.
  Number number(DType dtype) {
    const Number ordinary = (below(2'000'001) - 1'000'000) / (is_floating(dtype) ? 3e5L : 1e5L);
    return cast_to(dtype, below(4) == 0 ? edges[below(std::size(edges))] : ordinary);
  }

  // Dense more often than not; otherwise with permuted, reversed and gapped axes.
  Tensor strided(const Shape& shape, DType dtype) {
    const bool dense = below(3) > 0;
    std::vector<int> order(shape.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    if (!dense) std::ranges::shuffle(order, random_);
    Shape strides = shape;
    int64_t span = 1;
    int64_t first = 0;
    for (const int axis : order) {
      if (!dense && below(5) == 0) span *= 2;
      strides[axis] = !dense && below(5) == 0 ? -span : span;
      if (strides[axis] < 0) first += (shape[axis] - 1) * span;
      span *= shape[axis];
    }
    return Tensor::zeros({span}, dtype).as_strided(shape, strides, first);
  }

  Tensor input(const Shape& whole, DType dtype) {
    const bool broadcasts = below(3) == 0;
    Shape shape;
    for (int axis = broadcasts ? below(whole.rank() + 1) : 0; axis < whole.rank(); ++axis) {
      shape.push_back(broadcasts && below(3) == 0 ? 1 : whole[axis]);
    }
    const Tensor tensor = strided(shape, dtype);
    for (int64_t index = 0; index < tensor.element_count(); ++index) {
      // Other libraries may keep any byte in a bool.
      const Number value = dtype == DType::boolean ? below(2) * below(256) : number(dtype);
      set_element(tensor, index, value);
    }
    return tensor;
  }

  Shape shape(int64_t most) {
    static constexpr int64_t sizes[] = {1, 2, 3, 4, 5, 8, 16, 17, 32, 48, 67, 300, 1024, 1100};
    Shape result;
    for (int rank = below(5); rank > 0; --rank) {
      const int64_t size = sizes[below(std::size(sizes))];
      if (count_of(result) * size <= most) result.push_back(size);
    }
    return result;
  }

  Case make(const Shape& whole, bool floats_only, int instructions) {
    floats_only_ = floats_only;
    Case made;
    made.program.shape = whole;
    for (int count = 1 + below(instructions > 50 ? 16 : 4); count > 0; --count) {
      made.load(input(whole, dtype()));
    }
    while (made.program.code.size() < instructions) extend(made);
    return made;
  }

 private:
  DType dtype() {
    if (floats_only_) return below(6) == 0 ? DType::boolean : DType::float32;
    return static_cast<DType>(below(13));
  }

  // The latest of `dtype` from a random place back, or else -1.
  int pick(const Case& made, DType dtype, int limit) {
    for (int index = below(limit); index >= 0; --index) {
      if (made.program.code[index].dtype == dtype) return index;
    }
    return -1;
  }

  void extend(Case& made) {
    const int size = made.program.code.size();
    // The sign of a computed NaN is unspecified, so signs come from inputs.
    const int inputs = static_cast<int>(made.inputs.size());
    const auto opcode = static_cast<Opcode>(3 + below(static_cast<int>(Opcode::where) - 2));
    const int x = below(opcode == Opcode::signbit ? inputs : size);
    const DType type = made.program.code[x].dtype;
    if (below(20) == 0) return void(made.add(Opcode::cast, dtype(), x));
    if (below(30) == 0) {
      const Number value = number(type);
      const Scalar scalar = is_floating(type) ? Scalar(value)
                            : value < 0       ? Scalar(static_cast<int64_t>(value))
                                              : Scalar(static_cast<uint64_t>(value));
      return void(made.program.code.push_back(constant_instruction(scalar, type)));
    }
    const int y = pick(made, type, opcode == Opcode::copysign ? inputs : size);
    const int test = pick(made, DType::boolean, size);
    if (!takes(opcode, type) || y < 0 || (exact_only_ && !is_exact(opcode, type))) return;
    if (opcode != Opcode::where) {
      made.add(opcode, opcode >= Opcode::signbit ? DType::boolean : type, x,
               operand_count(opcode) == 2 ? y : 0);
    } else if (test >= 0) {
      made.add(opcode, type, test, x, y);
    }
  }

  std::mt19937 random_;
  bool exact_only_;
  bool floats_only_ = false;
};

inline void expect_identical(const std::vector<Number>& actual,
                             const std::vector<Number>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    ASSERT_TRUE(identical(actual[index], expected[index]))
        << "element " << index << " is " << actual[index] << ", not " << expected[index];
  }
}

// An output takes the place of a whole input, if there is one of its dtype and `in_place` is set.
inline Case random_stores(Generator& generator, int64_t elements, bool floats_only,
                          int instructions, bool in_place) {
  const Shape shape = generator.shape(elements);
  Case made = generator.make(shape, floats_only, instructions);
  Tensors spare = in_place ? made.inputs : Tensors{};
  for (int output = 0; output < Program::max_outputs; ++output) {
    const int size = made.program.code.size();
    const int value = output < 4 && output < size ? size - 1 - output : generator.below(size);
    const DType dtype = made.program.code[value].dtype;
    const auto fitting = std::ranges::find_if(spare, [&](const Tensor& input) {
      return input.dtype() == dtype && input.shape() == shape;
    });
    made.store(value, fitting != spare.end() ? *fitting : generator.strided(shape, dtype));
    if (fitting != spare.end()) spare.erase(fitting);
  }
  return made;
}

// Small integers and powers of two, so that every order gives the same total.
inline Tensor exact_terms(Generator& generator, const Shape& shape, DType dtype,
                          Reduction reduction) {
  const Tensor terms = generator.input(shape, dtype);
  if (!is_floating(dtype)) return terms;
  for (int64_t index = 0; index < terms.element_count(); ++index) {
    Number term = generator.below(19) - 9.5L;
    if (reduction == Reduction::product)
      term = (generator.below(300) == 0 ? 2 : 1) * (term < 0 ? -1 : 1);
    set_element(terms, index, generator.below(3000) == 0 ? NAN : term);
  }
  return terms;
}

// Of any axes. An even `kind` stores a value too.
inline Case random_reduction(Generator& generator, const Shape& shape, unsigned kind) {
  Case made;
  made.program.shape = shape;
  const DType dtype = kind % 3 == 0 ? DType::float32 : static_cast<DType>(generator.below(13));
  const bool bools = dtype == DType::boolean;
  const auto reduction =
      static_cast<Reduction>(bools ? 3 + generator.below(2) : 1 + generator.below(4));
  uint8_t value = made.load(exact_terms(generator, shape, dtype, reduction));
  if (kind % 2 == 0) {
    const uint8_t other = made.load(exact_terms(generator, shape, dtype, reduction));
    value = made.add(Opcode::maximum, dtype, made.add(Opcode::minimum, dtype, value, other), value);
    made.store(other, generator.strided(shape, dtype));
  }
  made.reduce(value, reduction, generator.below(1 << shape.rank()));
  return made;
}

}  // namespace treadle::testing
