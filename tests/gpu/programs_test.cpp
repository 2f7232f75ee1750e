#include <map>

#include "backends/gpu/programs/compiler.h"
#include "backends/program_cases.h"
#include "core/storage.h"
#include "gpu/support.h"
#include "support/captured_log.h"
#include "support/scratch.h"
#include "support/variables.h"
#include "treadle/error.h"

namespace treadle::testing {
namespace {

namespace fs = std::filesystem;
using gpu::programs::Compiler;
using gpu::programs::Layout;
using gpu::programs::Occasion;
using Results = std::vector<std::vector<Number>>;

const ProgramKernels& kernels() {
  return ProgramKernels::on_gpu(gpu_device());
}

// The same views of copies of their whole storages, so that strides and aliases stay.
Case moved(const Case& original, Device device) {
  std::map<Storage*, Tensor> copies;
  const auto move = [&](Tensor& tensor) {
    Tensor& copy = copies[tensor.storage().get()];
    if (!copy.defined()) {
      const int64_t bytes = tensor.storage()->bytes();
      copy = to_device(Tensor::over(tensor.storage(), 0, {bytes}, DType::uint8), device);
    }
    tensor = Tensor::over(copy.storage(), tensor.byte_offset(), {0}, tensor.dtype())
                 .as_strided(tensor.shape(), tensor.strides());
  };
  Case result = original;
  for (Tensor& input : result.inputs) move(input);
  for (Tensor& output : result.outputs) move(output);
  return result;
}

struct Route {
  bool compiled = false;
  bool wide = false;  // as if the tensors were of gigabytes
};

class Programs : public ::testing::Test {
 protected:
  Programs() {
    variables_.set("TREADLE_GPU_JIT", "never");
    variables_.set("TREADLE_KERNEL_CACHE", cache_.path());
  }

  static Layout layout_of(const Case& made) {
    Layout layout(made.program, made.inputs, made.outputs, gpu::facts_of(gpu_device()));
    layout.point_to(made.inputs, made.outputs);
    return layout;
  }

  static Results launch(const Case& there, Layout layout, gpu::Kernel kernel) {
    gpu::Queue queue(gpu_device());
    layout.launch(queue, kernel);
    return moved(there, {}).results();
  }

  Results run(const Case& made, Route route = {}) {
    variables_.set("TREADLE_GPU_JIT", route.compiled ? "always" : "never");
    const Case there = moved(made, gpu_device());
    if (route.wide) {
      Layout layout = layout_of(there);
      layout.wide = true;
      gpu::Kernel kernel = Compiler(gpu_device()).kernel_for(layout, Occasion::eager_run);
      EXPECT_EQ(kernel != nullptr, route.compiled);
      return launch(there, layout, kernel);
    }
    if (route.compiled) {
      const auto bound = kernels().bind(there.program, there.inputs, there.outputs);
      bound->run(there.inputs, there.outputs);
      EXPECT_EQ(bound->engine(), "machine code");
    } else {
      kernels().run(there.program, there.inputs, there.outputs);
    }
    return moved(there, {}).results();
  }

  std::vector<fs::path> cached_files() const { return {fs::directory_iterator(cache_.path()), {}}; }

  ScopedVariables variables_;
  ScratchFolder cache_;
};

void expect_same(const Results& actual, const Results& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t output = 0; output < actual.size(); ++output) {
    SCOPED_TRACE(::testing::Message() << "output " << output);
    expect_identical(actual[output], expected[output]);
  }
}

std::vector<DType> every_dtype() {
  std::vector<DType> all;
  for (int code = 0; code < 13; ++code) all.push_back(static_cast<DType>(code));
  return all;
}

// But for loads, constants, casts and `where`.
std::vector<Opcode> opcodes_of(DType dtype) {
  std::vector<Opcode> all;
  for (int code = 3; code < static_cast<int>(Opcode::where); ++code) {
    if (takes(static_cast<Opcode>(code), dtype)) all.push_back(static_cast<Opcode>(code));
  }
  return all;
}

constexpr int64_t edge_count = std::size(edges) + 2;

// Of the shape [edge_count] or [edge_count, 1], so that the two give every pair.
Tensor edges_of(DType dtype, bool column) {
  const Tensor tensor = Tensor::empty(column ? Shape{edge_count, 1} : Shape{edge_count}, dtype);
  for (int64_t index = 2; index < edge_count; ++index) {
    set_element(tensor, index, cast_to(dtype, edges[index - 2]));
  }
  set_element(tensor, 0, cast_to(dtype, -7.3L));
  set_element(tensor, 1, cast_to(dtype, -Number{NAN}));
  return tensor;
}

uint8_t apply(Case& made, Opcode opcode, DType dtype, uint8_t x, uint8_t y) {
  return made.add(opcode, opcode >= Opcode::signbit ? DType::boolean : dtype, x,
                  operand_count(opcode) == 2 ? y : 0);
}

// Each side's functions are off by a few units in the last place, before rounding to 16 bits.
void expect_near(const std::vector<Number>& actual, const std::vector<Number>& expected,
                 DType dtype) {
  const std::map<DType, std::pair<Number, Number>> limits{{DType::float16, {0x1p-10L, 0x1p-24L}},
                                                          {DType::bfloat16, {0x1p-7L, 0x1p-133L}},
                                                          {DType::float32, {0x1p-20L, 0x1p-147L}},
                                                          {DType::float64, {0x1p-49L, 0x1p-1072L}}};
  const auto [relative, absolute] = limits.at(dtype);
  for (size_t index = 0; index < expected.size(); ++index) {
    const Number wanted = expected[index];
    if (identical(actual[index], wanted)) continue;
    ASSERT_TRUE(std::isfinite(wanted) && std::signbit(actual[index]) == std::signbit(wanted) &&
                std::abs(actual[index] - wanted) <= relative * std::abs(wanted) + absolute)
        << "element " << index << " is " << actual[index] << ", not " << wanted;
  }
}

TEST_F(Programs, GiveWhatTheCpuGivesForEachOpcodeAndDTypeAtTheEdges) {
  for (const DType dtype : every_dtype()) {
    const std::vector<Opcode> opcodes = opcodes_of(dtype);
    for (size_t first = 0; first < opcodes.size(); first += Program::max_outputs) {
      Case made;
      const Shape shape = made.program.shape = {edge_count, edge_count};
      const uint8_t x = made.load(edges_of(dtype, false));
      const uint8_t y = made.load(edges_of(dtype, true));
      const size_t count = std::min<size_t>(Program::max_outputs, opcodes.size() - first);
      for (size_t output = 0; output < count; ++output) {
        const uint8_t value = apply(made, opcodes[first + output], dtype, x, y);
        made.store(value, Tensor::empty(shape, made.program.code[value].dtype));
      }
      const Results actual = run(made);
      const Results expected = made.run(false);
      for (size_t output = 0; output < count; ++output) {
        const Opcode opcode = opcodes[first + output];
        SCOPED_TRACE(::testing::Message() << name_of(opcode) << " of " << name_of(dtype));
        if (is_exact(opcode, dtype)) {
          expect_identical(actual[output], expected[output]);
        } else {
          expect_near(actual[output], expected[output], dtype);
        }
      }
    }
  }
}

TEST_F(Programs, CastBetweenEveryTwoDTypes) {
  for (const DType from : every_dtype()) {
    for (const DType to : every_dtype()) {
      SCOPED_TRACE(::testing::Message() << name_of(from) << " to " << name_of(to));
      Case made;
      made.program.shape = {edge_count};
      made.store(made.add(Opcode::cast, to, made.load(edges_of(from, false))),
                 Tensor::empty({edge_count}, to));
      expect_same(run(made), made.expected());
    }
  }
}

TEST_F(Programs, MatchTheReferenceAtRandomWithAnyStridesAndInPlace) {
  for (unsigned seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed, true);
    const bool longest = seed % 10 == 0;
    const Case made = random_stores(generator, seed % 10 == 1 ? 4000 : 200, seed % 4 == 0,
                                    longest ? Program::max_instructions : 10, seed % 2 == 1);
    expect_same(run(made, {.wide = seed % 3 == 0}), made.expected());
  }
}

Case copy_of(const Tensor& input) {
  Case made;
  made.program.shape = input.shape();
  made.store(made.load(input), Tensor::empty(input.shape(), input.dtype()));
  return made;
}

TEST_F(Programs, TransposeWhetherOrNotRowsDivideIntoSquares) {
  const Tensor values = gaussian({3 * 96 * 37}, 1);
  for (const int64_t columns : {96, 40, 32, 35}) {
    const Case made = copy_of(values.as_strided({3, 37, columns}, {37, 1, 3 * 37}));
    expect_same(run(made), made.expected());
  }
}

TEST_F(Programs, WalkTenAxesThatDoNotMerge) {
  const Tensor input =
      gaussian({512 * 16}, 2)
          .as_strided({2, 2, 2, 2, 2, 2, 2, 2, 2, 16}, {1, 2, 4, 8, 16, 32, 64, 128, 256, 512});
  Case made = copy_of(input);
  expect_same(run(made), made.expected());
  made.reduce(0, Reduction::maximum, 0b0101010101);
  expect_same(run(made), made.expected());
}

TEST_F(Programs, RefuseMisalignedElements) {
  const Case made = copy_of(Tensor::over(Tensor::zeros({4}).storage(), 2, {3}, DType::float32));
  EXPECT_THROW(run(made), UnsupportedError);
}

TEST_F(Programs, ReduceAnyAxesAndStoreAtOnce) {
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    const Case made = random_reduction(generator, generator.shape(2500), seed);
    expect_same(run(made, {.wide = seed % 5 == 0}), made.expected());
  }
}

TEST_F(Programs, SplitALongSumOverBlocksAndRoundItOnce) {
  const std::pair<Shape, uint32_t> cases[] = {
      {{20011}, 1}, {{2, 9001}, 2}, {{3001, 7}, 1}, {{700, 37}, 1}, {{1500, 5, 3}, 5}};
  for (const auto& [shape, axes] : cases) {
    SCOPED_TRACE(to_string(shape));
    Case made;
    made.program.shape = shape;
    made.reduce(made.load(gaussian(shape, 3)), Reduction::sum, axes);
    EXPECT_GT(layout_of(made).grid.blocks.y, 1);
    expect_same(run(made), made.expected());
  }
}

TEST_F(Programs, ReduceNoElementsToTheIdentity) {
  const auto total = [&](const Shape& shape, DType dtype, Reduction reduction) {
    Case made;
    made.program.shape = shape;
    made.inputs = {Tensor::empty(shape, dtype, gpu_device())};
    made.program.code.push_back({Opcode::load, dtype});
    made.reduce(0, reduction, 2);
    made.outputs[0] = on_gpu(made.outputs[0]);
    kernels().run(made.program, made.inputs, made.outputs);
    return to_vector<double>(on_cpu(made.outputs[0]));
  };
  using Totals = std::vector<double>;
  EXPECT_EQ(total({2, 0}, DType::float16, Reduction::sum), Totals(2, 0));
  EXPECT_EQ(total({2, 0, 3}, DType::int8, Reduction::product), Totals(6, 1));
  EXPECT_EQ(total({2, 0}, DType::boolean, Reduction::minimum), Totals(2, 1));
  EXPECT_EQ(total({2, 0}, DType::boolean, Reduction::maximum), Totals(2, 0));
  EXPECT_EQ(total({0, 2}, DType::float32, Reduction::sum), Totals());
}

TEST_F(Programs, TakeSixtyFourBitsOnlyForWhatNeedsThem) {
  const auto is_wide = [](const Shape& shape) {
    Case made;
    made.program.shape = shape;
    made.reduce(made.load(Tensor::empty({})), Reduction::sum, 1);
    return layout_of(made).wide;
  };
  EXPECT_FALSE(is_wide({1 << 29}));
  EXPECT_TRUE(is_wide({int64_t{1} << 32}));
  // These are never read.
  for (const int64_t stride : {(1 << 29) - 1, 1 << 29}) {
    float element = 0;
    const Case made = copy_of(Tensor::wrap(&element, {2}, {stride}, DType::float32, nullptr));
    EXPECT_EQ(layout_of(made).wide, stride == 1 << 29);
  }
}

TEST_F(Programs, FillAndSumMoreElementsThanThirtyTwoBitsCount) {
  constexpr int64_t count = (int64_t{1} << 32) + 5;
  if (!on_hardware() || gpu::facts_of(gpu_device()).memory_bytes < 2 * count)
    GTEST_SKIP() << "needs a real GPU of 8 GiB";
  Case made;
  made.program.shape = {count};
  made.store(made.program.code.push_back(constant_instruction(3, DType::uint8)),
             Tensor::empty({count}, DType::uint8, gpu_device()));
  Case sum;
  sum.program.shape = {count};
  sum.reduce(sum.add(Opcode::cast, DType::int64, sum.load(made.outputs[0])), Reduction::sum, 1);
  sum.outputs[0] = on_gpu(sum.outputs[0]);
  for (const char* policy : {"never", "always"}) {
    variables_.set("TREADLE_GPU_JIT", policy);
    gpu::Queue(gpu_device()).zero(made.outputs[0].data(), count);
    kernels().run(made.program, made.inputs, made.outputs);
    kernels().run(sum.program, sum.inputs, sum.outputs);
    EXPECT_EQ(to_vector<double>(on_cpu(sum.outputs[0]))[0], 3.0 * count);
  }
}

// Has each opcode of the dtype on every pair of edges. Axis 0 chooses among an output's eight.
Case every_opcode(DType dtype) {
  Case made;
  const Shape shape = made.program.shape = {8, edge_count, edge_count};
  const uint8_t x = made.load(edges_of(dtype, false));
  const uint8_t y = made.load(edges_of(dtype, true));
  uint8_t chosen[8] = {};
  for (int choice = 1; choice < 8; ++choice) {
    const Tensor flags = Tensor::zeros({8, 1, 1}, DType::boolean);
    set_element(flags, choice, 1);
    chosen[choice] = made.load(flags);
  }
  const std::vector<Opcode> opcodes = opcodes_of(dtype);
  uint8_t result = 0;
  for (size_t index = 0; index < opcodes.size(); ++index) {
    uint8_t value = apply(made, opcodes[index], dtype, x, y);
    if (made.program.code[value].dtype != dtype) value = made.add(Opcode::cast, dtype, value);
    result =
        index % 8 == 0 ? value : made.add(Opcode::where, dtype, chosen[index % 8], value, result);
    if (index % 8 == 7 || index + 1 == opcodes.size())
      made.store(result, Tensor::empty(shape, dtype));
  }
  return made;
}

// A dtype of each lane type, each with another reduction.
TEST_F(Programs, GiveTheSameBitsCompiledAsInterpreted) {
  const std::tuple<DType, Reduction, uint32_t> cases[] = {{DType::float32, Reduction::maximum, 4},
                                                          {DType::float64, Reduction::sum, 7},
                                                          {DType::int16, Reduction::minimum, 2},
                                                          {DType::uint64, Reduction::product, 1}};
  Generator generator(1);
  for (const auto& [dtype, reduction, axes] : cases) {
    SCOPED_TRACE(name_of(dtype));
    Case made = every_opcode(dtype);
    const Tensor terms = Tensor::empty(made.program.shape, dtype);
    for (int64_t index = 0; index < terms.element_count(); ++index) {
      set_element(terms, index, cast_to(dtype, (generator.below(2001) - 1000) / 7.0L));
    }
    made.reduce(made.load(terms), reduction, axes);
    expect_same(run(made, {.compiled = true, .wide = dtype == DType::int16}), run(made));
  }
}

// Reads every dtype, and stores eight, of every size.
Case every_cast(Generator& generator, int64_t rows, int64_t columns, double constant) {
  Case made;
  const Shape shape = made.program.shape = {rows, columns};
  const auto padded = [&](DType dtype) {
    const Tensor whole = Tensor::zeros({rows, 16}, dtype);
    for (int64_t index = 0; index < whole.element_count(); ++index) {
      set_element(whole, index, generator.number(dtype));
    }
    // Packed, but for one that is reversed, one that is out of line and one that is repeated.
    if (dtype == DType::int32) return whole.as_strided(shape, {16, -1}, 15);
    if (dtype == DType::float16) return whole.as_strided(shape, {16, 1}, 1);
    return whole.as_strided({rows, dtype == DType::uint32 ? 1 : columns}, {16, 1});
  };
  using enum DType;
  const DType stored[] = {boolean, int8, int32, uint16, float16, bfloat16, float32, float64};
  std::vector<uint8_t> loads;
  for (const DType dtype : every_dtype()) loads.push_back(made.load(padded(dtype)));
  for (size_t output = 0; output < std::size(stored); ++output) {
    const DType dtype = stored[output];
    const uint8_t x = made.add(Opcode::cast, dtype, loads[12 - output]);
    const uint8_t y = output < 5
                          ? made.add(Opcode::cast, dtype, loads[output])
                          : made.program.code.push_back(constant_instruction(constant, dtype));
    const bool in_place = dtype == float32 || dtype == int32;
    made.store(made.add(dtype == boolean ? Opcode::bitwise_xor : Opcode::subtract, dtype, x, y),
               in_place ? made.inputs[static_cast<int>(dtype)] : padded(dtype));
  }
  return made;
}

TEST_F(Programs, CompileOnceForAllSizesAndConstants) {
  Generator generator(2);
  for (const int64_t columns : {12, 5, 15}) {
    SCOPED_TRACE(columns);
    const Case made = every_cast(generator, 7 * columns, columns, columns / 3.0);
    expect_same(run(made, {.compiled = true}), made.expected());
  }
  EXPECT_EQ(cached_files().size(), 1);
}

// A fused multiply and add would give 2⁻²⁴.
Case multiply_and_add(int64_t count) {
  Case made;
  made.program.shape = {count};
  const uint8_t x = made.load(Tensor::of(std::vector<float>(count, 1 + 0x1p-12F), {count}));
  const uint8_t y = made.program.code.push_back(constant_instruction(-1 - 0x1p-11, DType::float32));
  made.store(
      made.add(Opcode::add, DType::float32, made.add(Opcode::multiply, DType::float32, x, x), y),
      Tensor::empty({count}));
  return made;
}

TEST_F(Programs, AreCompiledOnlyWhenThatPays) {
  variables_.set("TREADLE_GPU_JIT", std::nullopt);
  const Case small = moved(multiply_and_add(9), gpu_device());
  const auto bound = kernels().bind(small.program, small.inputs, small.outputs);
  for (int count = 1; count <= 17; ++count) {
    EXPECT_EQ(bound->engine(), "interpreted");
    bound->run(small.inputs, small.outputs);
    ASSERT_TRUE(is_close(small.outputs[0], std::vector<double>(9, 0), 0));
  }
  EXPECT_EQ(bound->engine(), "machine code");

  const auto runs_interpreted = [](const Layout& layout, Occasion occasion) {
    Compiler compiler(gpu_device());
    int count = 0;
    while (count < 5000 && compiler.kernel_for(layout, occasion) == nullptr) ++count;
    return count;
  };
  Layout layout = layout_of(small);
  EXPECT_EQ(runs_interpreted(layout, Occasion::eager_run), 1024);
  EXPECT_EQ(runs_interpreted(layout, Occasion::binding), 5000);
  layout.args.walk.kept.count = 1 << 25;
  EXPECT_EQ(runs_interpreted(layout, Occasion::eager_run), 1);
  EXPECT_EQ(runs_interpreted(layout, Occasion::binding), 0);
  variables_.set("TREADLE_GPU_JIT", "never");
  EXPECT_EQ(runs_interpreted(layout, Occasion::bound_run), 5000);
  variables_.set("TREADLE_GPU_JIT", "yes");
  EXPECT_THROW(runs_interpreted(layout, Occasion::eager_run), ArgumentError);
}

TEST_F(Programs, WarnOnceAndStayInterpretedIfTheCompilerFails) {
  variables_.set("TREADLE_GPU_JIT", "always");
  variables_.set("TREADLE_EMULATOR_SOURCES", std::nullopt);  // which are expected to compile
  Layout layout = layout_of(multiply_and_add(9));
  layout.args.listing.results[0] = 99;
  CapturedLog log;
  Compiler compiler(gpu_device());
  EXPECT_EQ(compiler.kernel_for(layout, Occasion::eager_run), nullptr);
  EXPECT_EQ(compiler.kernel_for(layout, Occasion::eager_run), nullptr);
  ASSERT_EQ(log.messages.size(), 1);
  EXPECT_NE(log.messages[0].find("v99"), std::string::npos) << log.messages[0];
  EXPECT_TRUE(cached_files().empty());
}

TEST_F(Programs, AreLoadedFromTheCacheUnlessItIsDamaged) {
  variables_.set("TREADLE_GPU_JIT", "always");
  const Case made = copy_of(gaussian({10}, 4));
  // Returns whether the file was written anew, which parts it from its link.
  const ScratchFolder links;
  const auto compiles = [&] {
    const Case there = moved(made, gpu_device());
    const Layout layout = layout_of(there);
    gpu::Kernel kernel = Compiler(gpu_device()).kernel_for(layout, Occasion::eager_run);
    EXPECT_NE(kernel, nullptr);
    expect_same(launch(there, layout, kernel), made.expected());
    const fs::path file = cached_files().at(0);
    const bool fresh = fs::hard_link_count(file) == 1;
    fs::remove(links.path() / "link");
    fs::create_hard_link(file, links.path() / "link");
    return fresh;
  };
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(compiles());
  fs::resize_file(cached_files().at(0), fs::file_size(cached_files().at(0)) - 1);
  EXPECT_TRUE(compiles());
}

}  // namespace
}  // namespace treadle::testing
