#include <bit>

#include "backends/program_cases.h"
#include "backends/support.h"
#include "core/thread_pool.h"
#include "support/variables.h"

namespace treadle {
namespace {

using testing::Case;
using testing::expect_identical;
using testing::Generator;
using testing::Number;

TREADLE_ON_EACH_ISA(Programs);

void check_random_stores(unsigned seed, int64_t elements, int instructions, bool in_place) {
  for (const bool bound : {false, true}) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed << (bound ? ", bound" : ", eager"));
    Generator generator(seed);
    const Case made =
        testing::random_stores(generator, elements, seed % 2 == 0, instructions, in_place);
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

TEST_P(Programs, ReduceAnyAxesAndStoreAtOnce) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    const Case made = testing::random_reduction(generator, generator.shape(6000), seed);
    const auto expected = made.expected();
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
    testing::ScopedVariables variables;
    variables.set("TREADLE_JIT", setting);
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
