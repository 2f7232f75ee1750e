#include "core/gpu/driver.h"

#include <array>

#include "core/gpu/queue.h"
#include "gpu/support.h"
#include "support/errors.h"

namespace treadle::testing {
namespace {

using gpu::Command;
using gpu::LibraryMatrix;
using gpu::LibraryProduct;

constexpr const char* adding_source = R"(
#include "some/step.h"
struct Args {
  float* values;
  float amount;
};
extern "C" __global__ void __launch_bounds__(64) add(Args args) {
  args.values[blockIdx.x * step + threadIdx.x] += args.amount;
})";

struct AddArgs {
  float* values = nullptr;
  float amount = 0;
};

class DriverTest : public ::testing::Test {
 protected:
  std::string compile(const char* source) const {
    const std::array<gpu::SourceFile, 2> files{
        {{"add.cu", source}, {"some/step.h", "constexpr int step = 64;"}}};
    return driver_.compile(files, queue_.facts().architecture);
  }

  gpu::KernelLaunch adding(const AddArgs& args, uint32_t blocks) const {
    static gpu::Kernel kernel = driver_.load_kernel(compile(adding_source), "add", sizeof(AddArgs));
    return {kernel, blocks, 1, 1, 64, 0, sizeof(AddArgs), &args};
  }

  gpu::Queue queue_{gpu_device()};
  gpu::Driver& driver_ = queue_.driver();
  gpu::StreamHandle stream_ =
      static_cast<gpu::StreamHandle>(gpu::Stream::current(gpu_device()).handle());
};

// Matrices with gaps after each line and each batch, on the host and on the GPU.
struct Padded {
  Padded(int64_t batches, int64_t rows, int64_t columns, bool transposed, unsigned seed) {
    matrix.transposed = transposed;
    matrix.stride = (transposed ? rows : columns) + 4;
    matrix.batch_stride = (transposed ? columns : rows) * matrix.stride + 8;
    tensor = gaussian({batches * matrix.batch_stride}, seed);
    values = to_vector<double>(tensor);
    tensor = on_gpu(tensor);
    matrix.data = tensor.data();
  }

  double& at(int64_t batch, int64_t row, int64_t column) {
    if (matrix.transposed) std::swap(row, column);
    return values[batch * matrix.batch_stride + row * matrix.stride + column];
  }

  LibraryMatrix matrix;
  std::vector<double> values;
  Tensor tensor;
};

TEST_F(DriverTest, LibraryProductsFollowEveryLayoutAndSpareTheGaps) {
  if (gpu_device().kind == Device::Kind::hip) GTEST_SKIP() << "HIP has no library of products";
  constexpr int64_t rows = 12;
  constexpr int64_t columns = 20;
  for (int form = 0; form < 32; ++form) {
    SCOPED_TRACE(form);
    const bool has_extras = (form & 4) != 0;
    const int64_t batches = (form & 8) != 0 ? 3 : 1;
    const int64_t depth = (form & 16) != 0 ? 600 : 8;  // a deep product may take the workspace
    Padded left(batches, rows, depth, (form & 1) != 0, 1);
    Padded right(batches, depth, columns, (form & 2) != 0, 2);
    Padded bias(1, 1, columns, false, 3);
    Padded output(batches, rows, columns, false, 4);
    LibraryProduct product{DType::float32, batches,     rows,        columns,
                           depth,          left.matrix, right.matrix};
    product.output = output.matrix;
    if (has_extras) {
      product.bias = bias.matrix.data;
      product.addend = output.matrix;
    }
    ASSERT_TRUE(driver_.can_multiply(product));
    queue_.multiply(product);
    for (int64_t index = 0; index < batches * rows * columns; ++index) {
      const int64_t batch = index / (rows * columns);
      const int64_t row = index / columns % rows;
      const int64_t column = index % columns;
      double& sum = output.at(batch, row, column);
      sum = has_extras ? sum + bias.at(0, 0, column) : 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += left.at(batch, row, k) * right.at(batch, k, column);
    }
    EXPECT_TRUE(is_close(output.tensor, output.values, 2e-4));  // which TF32 would miss
  }
}

// Treadle's own kernel would give the same results, so only the speed would show a refusal.
TEST_F(DriverTest, TheLibraryTakesTheProductsOfModels) {
  if (gpu_device().kind == Device::Kind::hip) GTEST_SKIP() << "HIP has no library of products";
  const float* unread = queue_.scratch<float>(1);
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    if (dtype == DType::bfloat16 && !queue_.facts().bfloat16_tiles) continue;
    for (const auto& [rows, columns, depth] :
         {std::array{33, 3072, 768}, {48000, 1280, 5120}, {160, 51872, 1280}, {511, 28672, 4096}}) {
      SCOPED_TRACE(::testing::Message() << name_of(dtype) << ", " << rows << " rows");
      LibraryProduct product{.dtype = dtype,
                             .rows = rows,
                             .columns = columns,
                             .depth = depth,
                             .left = {unread, depth},
                             .right = {.data = unread, .stride = depth, .transposed = true},
                             .output = {unread, columns}};
      EXPECT_TRUE(driver_.can_multiply(product));
      if (dtype == DType::float16) continue;  // whose epilogue is always a launch of its own
      product.bias = unread;
      product.addend = product.output;
      EXPECT_TRUE(driver_.can_multiply(product));
    }
  }
}

TEST_F(DriverTest, TheLibraryDeclinesWhatItCannotDescribe) {
  const Padded square(1, 8, 8, false, 1);
  const LibraryMatrix matrix = square.matrix;
  const LibraryProduct sound{DType::float32, 1, 8, 8, 8, matrix, matrix, nullptr, {}, matrix};
  EXPECT_EQ(driver_.can_multiply(sound), gpu_device().kind == Device::Kind::cuda);
  std::vector<LibraryProduct> products(5, sound);
  products[0].dtype = DType::int32;
  products[1].depth = 0;
  products[2].left.stride = 0;
  products[3].rows = int64_t{1} << 31;
  products[4].bias = square.tensor.data<float>() + 1;
  for (const LibraryProduct& product : products) EXPECT_FALSE(driver_.can_multiply(product));
}

TEST_F(DriverTest, AGraphRunsOnlyWhenReplayedAndTakesUpdates) {
  const Tensor values = on_gpu(zeros({128}));
  const AddArgs one{values.data<float>(), 1};
  const AddArgs ten{values.data<float>(), 10};
  const std::array<Command, 2> commands{{{adding(one, 2)}, {adding(one, 2)}}};
  gpu::Graph graph = driver_.build_graph(stream_, commands);
  if (graph == nullptr && gpu_device().kind == Device::Kind::hip) GTEST_SKIP() << "no graphs";
  ASSERT_NE(graph, nullptr);
  driver_.replay(stream_, graph);
  std::vector<double> expected(128, 2);
  if (driver_.update_graph(graph, 1, adding(ten, 1))) {
    driver_.replay(stream_, graph);
    for (int index = 0; index < 128; ++index) expected[index] += index < 64 ? 11 : 1;
  } else {
    EXPECT_EQ(gpu_device().kind, Device::Kind::hip);
  }
  driver_.destroy(graph);
  EXPECT_TRUE(is_close(values, expected, 0));
}

TEST_F(DriverTest, AFailedCaptureOrLaunchLeavesTheDeviceUsable) {
  const Tensor values = on_gpu(zeros({64}));
  const AddArgs one{values.data<float>(), 1};
  std::array<Command, 2> commands{{{adding(one, 1)}, {adding(one, 1)}}};
  commands[1].launch.threads = 4096;
  EXPECT_EQ(driver_.build_graph(stream_, commands), nullptr);
  EXPECT_ERROR(driver_.submit(stream_, commands[1]), Error, "LaunchKernel failed");
  EXPECT_EQ(driver_.allocate(int64_t{1} << 45), nullptr);
  driver_.submit(stream_, commands[0]);
  EXPECT_TRUE(is_close(values, std::vector<double>(64, 1), 0));
}

TEST_F(DriverTest, AMissingKernelIsNamed) {
  EXPECT_ERROR(driver_.find_kernel("absent", 3, 8), Error, "variant 3 of the GPU kernel absent");
}

}  // namespace
}  // namespace treadle::testing
