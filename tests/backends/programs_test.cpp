#include <bit>
#include <cstdlib>
#include <numeric>

#include "backends/backends.h"
#include "backends/program_kernels.h"
#include "backends/program_reference.h"
#include "backends/support.h"
#include "core/thread_pool.h"

namespace treadle {
namespace {

using testing::Number;

TREADLE_ON_EACH_ISA(Programs);

const ProgramKernels& kernels() {
  return kernels_of<ProgramKernels>(backend_for({}));
}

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

  std::unique_ptr<BoundProgram> bind() const { return kernels().bind(program, inputs, outputs); }

  std::vector<std::vector<Number>> run(bool bound) const {
    if (bound) {
      bind()->run(inputs, outputs);
    } else {
      kernels().run(program, inputs, outputs);
    }
    return results();
  }

  std::vector<std::vector<Number>> results() const {
    std::vector<std::vector<Number>> all;
    for (const Tensor& output : outputs) {
      std::vector<Number>& elements = all.emplace_back();
      for (int64_t index = 0; index < output.element_count(); ++index) {
        elements.push_back(testing::element(output, output.shape(), index));
      }
    }
    return all;
  }
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  int below(int64_t count) { return static_cast<int>(random_() % count); }

  // Ordinary numbers, and those at the edges of every dtype.
  Number number(DType dtype) {
    static constexpr Number edges[] = {0,
                                       -0.0L,
                                       1,
                                       -1,
                                       2,
                                       3,
                                       0.5L,
                                       -0.5L,
                                       0.49999997L,
                                       2.5L,
                                       63,
                                       64,
                                       -128,
                                       255,
                                       65504,
                                       65520,
                                       1e-7L,
                                       1e-40L,
                                       1 + 0x1p-11L + 0x1p-40L,
                                       0x1p31L,
                                       -0x1p31L,
                                       0x1p63L,
                                       -0x1p63L,
                                       0x1p64L,
                                       3e38L,
                                       INFINITY,
                                       -INFINITY,
                                       NAN};
    const Number ordinary = (below(2'000'001) - 1'000'000) / (is_floating(dtype) ? 3e5L : 1e5L);
    return testing::cast_to(dtype, below(4) == 0 ? edges[below(std::size(edges))] : ordinary);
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
      testing::set_element(tensor, index, value);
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

  static bool takes(Opcode opcode, DType dtype) {
    if (opcode == Opcode::minimum || opcode == Opcode::maximum || opcode > Opcode::signbit) {
      return true;
    }
    if (opcode < Opcode::minimum) return dtype != DType::boolean;
    if (opcode <= Opcode::if_positive || opcode == Opcode::signbit) return is_floating(dtype);
    return opcode <= Opcode::bitwise_xor ? !is_floating(dtype) : is_integer(dtype);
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
    if (!takes(opcode, type) || y < 0) return;
    if (opcode != Opcode::where) {
      made.add(opcode, opcode >= Opcode::signbit ? DType::boolean : type, x,
               operand_count(opcode) == 2 ? y : 0);
    } else if (test >= 0) {
      made.add(opcode, type, test, x, y);
    }
  }

  std::mt19937 random_;
  bool floats_only_ = false;
};

void expect_identical(const std::vector<Number>& actual, const std::vector<Number>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    ASSERT_TRUE(testing::identical(actual[index], expected[index]))
        << "element " << index << " is " << actual[index] << ", not " << expected[index];
  }
}

// An output takes the place of a whole input, if there is one of its dtype and `in_place` is set.
void check_random_stores(unsigned seed, int64_t elements, int instructions, bool in_place) {
  for (const bool bound : {false, true}) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed << (bound ? ", bound" : ", eager"));
    Generator generator(seed);
    const Shape shape = generator.shape(elements);
    Case made = generator.make(shape, seed % 2 == 0, instructions);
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
    const auto expected = testing::evaluate(made.program, made.inputs);
    const auto actual = made.run(bound);
    for (size_t output = 0; output < actual.size(); ++output) {
      SCOPED_TRACE(name_of(made.program.code[made.program.results[output]].opcode));
      ASSERT_NO_FATAL_FAILURE(expect_identical(actual[output], expected[output]));
    }
  }
}

TEST_P(Programs, MatchTheReferenceForEveryOpcodeAndDType) {
  for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
    check_random_stores(seed, 70, 10, false);
  }
}

TEST_P(Programs, MatchTheReferenceWithAnyStridesAndInPlace) {
  for (unsigned seed = 1000; seed < 1060 && !HasFailure(); ++seed) {
    check_random_stores(seed, 5000, 7, true);
  }
}

TEST_P(Programs, MatchTheReferenceAtTheirGreatestLength) {
  for (unsigned seed = 2000; seed < 2020 && !HasFailure(); ++seed) {
    check_random_stores(seed, 300, Program::max_instructions, seed % 4 < 2);
  }
}

TEST_P(Programs, GiveOneElementWhatTheyGiveMany) {
  Generator generator(1);
  for (auto code = static_cast<int>(Opcode::negative);
       code <= static_cast<int>(Opcode::if_positive); ++code) {
    const auto opcode = static_cast<Opcode>(code);
    SCOPED_TRACE(name_of(opcode));
    for (const float second : {2.0F, 3.0F, -0.7F}) {
      Case made;
      made.program.shape = {50};
      const uint8_t x = made.load(generator.input({50}, DType::float32));
      const uint8_t y = made.program.code.push_back(constant_instruction(second, DType::float32));
      made.store(made.add(opcode, DType::float32, x, y), Tensor::empty({50}));
      std::vector<Number> singly;
      for (int64_t index = 0; index < 50; ++index) {
        const Number first = testing::element(made.inputs[0], {50}, index);
        singly.push_back(testing::run_alone(opcode, DType::float32, first, second));
      }
      expect_identical(made.run(false)[0], singly);
    }
  }
}

TEST_P(Programs, KeepMoreValuesAliveThanThereAreRegisters) {
  Case made;
  made.program.shape = {1500};
  const uint8_t x = made.load(testing::gaussian({1500}, 1));
  for (int index = 0; index < 62; ++index) {
    made.add(index % 9 == 0 ? Opcode::tanh : Opcode::add, DType::float32, index, x);
  }
  uint8_t total = 62;
  for (int index = 0; index < 62; ++index) {
    total = made.add(Opcode::subtract, DType::float32, index, total);
  }
  made.store(total, Tensor::empty({1500}));
  const auto expected = testing::evaluate(made.program, made.inputs);
  expect_identical(made.run(false)[0], expected[0]);
  expect_identical(made.run(true)[0], expected[0]);
}

// Small integers and powers of two, so that every order gives the same total.
Tensor exact_terms(Generator& generator, const Shape& shape, DType dtype, Reduction reduction) {
  const Tensor terms = generator.input(shape, dtype);
  if (!is_floating(dtype)) return terms;
  for (int64_t index = 0; index < terms.element_count(); ++index) {
    Number term = generator.below(19) - 9.5L;
    if (reduction == Reduction::product)
      term = (generator.below(300) == 0 ? 2 : 1) * (term < 0 ? -1 : 1);
    testing::set_element(terms, index, generator.below(3000) == 0 ? NAN : term);
  }
  return terms;
}

TEST_P(Programs, ReduceAnyAxesAndStoreAtOnce) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    Case made;
    const Shape shape = made.program.shape = generator.shape(6000);
    const DType dtype = seed % 3 == 0 ? DType::float32 : static_cast<DType>(generator.below(13));
    const bool bools = dtype == DType::boolean;
    const auto reduction =
        static_cast<Reduction>(bools ? 3 + generator.below(2) : 1 + generator.below(4));
    uint8_t value = made.load(exact_terms(generator, shape, dtype, reduction));
    if (seed % 2 == 0) {
      const uint8_t other = made.load(exact_terms(generator, shape, dtype, reduction));
      value =
          made.add(Opcode::maximum, dtype, made.add(Opcode::minimum, dtype, value, other), value);
      made.store(other, generator.strided(shape, dtype));
    }
    made.reduce(value, reduction, generator.below(1 << shape.rank()));
    auto expected = testing::evaluate(made.program, made.inputs);
    for (Number& total : expected.back()) total = testing::cast_to(dtype, total);
    for (const bool bound : {false, true}) {
      const auto actual = made.run(bound);
      expect_identical(actual.front(), expected.front());
      expect_identical(actual.back(), expected.back());
    }
  }
}

TEST_P(Programs, ReduceLargeInputsAccuratelyWhateverTheThreads) {
  const Shape shape{90, 70, 24};
  for (const uint32_t axes : {7, 3, 4, 5, 1}) {
    SCOPED_TRACE(axes);
    Case made;
    made.program.shape = shape;
    const uint8_t x =
        made.add(Opcode::cast, DType::float64, made.load(testing::gaussian(shape, 2)));
    made.reduce(made.add(Opcode::multiply, DType::float64, x, x), Reduction::sum, axes);
    const auto with_threads = [&](int threads) {
      const ThreadLimit limit(threads);
      return made.run(threads == 3)[0];
    };
    const std::vector<Number> alone = with_threads(1);
    expect_identical(with_threads(3), alone);
    const std::vector<Number> expected = testing::evaluate(made.program, made.inputs)[0];
    for (size_t index = 0; index < alone.size(); ++index) {
      ASSERT_LT(std::abs(alone[index] / expected[index] - 1), 5e-15);
    }
  }
}

TEST_P(Programs, SumMoreOnesThanAFloatCanCount) {
  Case made;
  made.program.shape = {4100, 4100};
  const std::vector<float> ones(4100, 1);
  made.reduce(made.load(Tensor::of(ones, {4100})), Reduction::sum, 3);
  EXPECT_EQ(made.run(false)[0][0], 4100 * 4100);
}

TEST_P(Programs, ReduceNoElementsToTheIdentity) {
  const auto total = [](DType dtype, Reduction reduction) {
    Case made;
    made.program.shape = {2, 0};
    made.reduce(made.load(Tensor::empty({2, 0}, dtype)), reduction, 2);
    return made.run(false)[0];
  };
  expect_identical(total(DType::float16, Reduction::sum), {0, 0});
  expect_identical(total(DType::int8, Reduction::product), {1, 1});
  expect_identical(total(DType::boolean, Reduction::minimum), {1, 1});
  expect_identical(total(DType::boolean, Reduction::maximum), {0, 0});
}

// The bits of `pattern` choose what each step does to a running total.
Case arithmetic(unsigned pattern) {
  Case made;
  made.program.shape = {64};
  const uint8_t x = made.load(testing::gaussian({64}, 3));
  uint8_t total = x;
  for (int bit = 0; bit < 10; ++bit) {
    const Opcode opcode = (pattern >> bit & 1) != 0 ? Opcode::add : Opcode::multiply;
    total = made.add(opcode, DType::float32, total, x);
  }
  made.store(total, Tensor::empty({64}));
  return made;
}

TEST_P(Programs, BindToMachineCodeWhereTheCpuAndTheEnvironmentAllow) {
  const auto engine = [](const char* setting) {
    setenv("TREADLE_JIT", setting, 1);
    return arithmetic(0).bind()->engine();
  };
  const std::string_view isa = GetParam()->name;
  EXPECT_EQ(engine("0"), "interpreted");
  EXPECT_EQ(engine(""), isa.starts_with("avx") || isa == "amx" ? "machine code" : "interpreted");
}

TEST_P(Programs, KeepTheirMachineCodeAfterTheCacheDropsIt) {
  const Case first = arithmetic(5);
  const auto bound = first.bind();
  for (unsigned pattern = 0; pattern < 1024; ++pattern) arithmetic(pattern).bind();
  bound->run(first.inputs, first.outputs);
  expect_identical(first.results()[0], testing::evaluate(first.program, first.inputs)[0]);
}

// Floats of every exponent, more of them where functions bend or overflow, and the special ones.
std::vector<float> sweep() {
  std::vector<float> values{0,      -0.0F, INFINITY, -INFINITY, NAN,     1,   -1,
                            1e-45F, 88.7F, 88.73F,   -103.9F,   127.99F, 128, -149};
  for (uint64_t bits = 1; bits >> 32 == 0; bits += 262'147) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int step = -8000; step <= 8000; ++step) {
    values.insert(values.end(), {step * 0.000513F, step * 0.01907F, step * 9 * 1.5707963F});
  }
  return values;
}

TEST_P(Programs, ComputeFloat32FunctionsWithinAFewUnitsInTheLastPlace) {
  struct Function {
    Opcode opcode;
    double (*exact)(double);
    double units;
  };
  const Function functions[] = {
      {Opcode::exp, std::exp, 1.5},
      {Opcode::exp2, std::exp2, 1.5},
      {Opcode::expm1, std::expm1, 2},
      {Opcode::log, std::log, 1.5},
      {Opcode::log2, std::log2, 2},
      {Opcode::log1p, std::log1p, 1.5},
      {Opcode::sin, std::sin, 0.6},
      {Opcode::cos, std::cos, 0.6},
      {Opcode::tanh, std::tanh, 3},
      {Opcode::erf, std::erf, 1.5},
      {Opcode::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
      {Opcode::logaddexp, [](double x) { return x > 99 ? x : std::log1p(std::exp(x)); }, 3}};
  const std::vector<float> values = sweep();
  for (const Function& function : functions) {
    SCOPED_TRACE(name_of(function.opcode));
    Case made;
    const Shape shape = made.program.shape = {std::ssize(values)};
    const uint8_t x = made.load(Tensor::of(values, shape));
    const uint8_t zero = made.program.code.push_back(constant_instruction(0, DType::float32));
    const uint8_t result = made.add(function.opcode, DType::float32, x, zero);
    made.store(made.add(Opcode::maximum, DType::float32, result, result), Tensor::empty(shape));
    const std::vector<Number> actual = made.run(false)[0];
    expect_identical(made.run(true)[0], actual);
    for (size_t index = 0; index < values.size(); ++index) {
      const double exact = function.exact(values[index]);
      const auto nearest = static_cast<float>(exact);
      if (testing::identical(actual[index], nearest)) continue;
      ASSERT_TRUE(std::isfinite(nearest) && exact != 0) << values[index] << ": " << actual[index];
      const double unit = std::ldexp(1, std::max(std::ilogb(exact), -126) - 23);
      ASSERT_LE(std::abs(actual[index] - exact) / unit, function.units) << values[index];
    }
  }
}

TEST_P(Programs, StepToTheNext16BitFloat) {
  EXPECT_EQ(testing::run_alone(Opcode::nextafter, DType::float16, 1, 2), 1 + 0x1p-10L);
  EXPECT_EQ(testing::run_alone(Opcode::nextafter, DType::float16, 0, -1), -0x1p-24L);
  EXPECT_EQ(testing::run_alone(Opcode::nextafter, DType::float16, INFINITY, 0), 65504);
  EXPECT_EQ(testing::run_alone(Opcode::nextafter, DType::bfloat16, -1, 0), -1 + 0x1p-8L);
}

}  // namespace
}  // namespace treadle
