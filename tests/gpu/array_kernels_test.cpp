// Gather, scatter, sorting, scans and random numbers against the CPU's kernels.

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/backends.h"
#include "backends/indexing_kernels.h"
#include "backends/random_kernels.h"
#include "backends/sequence_kernels.h"
#include "core/gpu/queue.h"
#include "core/storage.h"
#include "core/transfer.h"
#include "gpu/support.h"
#include "support/errors.h"
#include "treadle/elementwise.h"
#include "treadle/views.h"

namespace treadle::testing {
namespace {

constexpr DType ordered_dtypes[] = {DType::float32, DType::float64, DType::int64, DType::uint64};
constexpr int64_t by_index = Selection::by_index;

template <class Family>
const Family& kernels_on(Device device) {
  return kernels_of<Family>(backend_for(device));
}

// The same view of a copy of the whole storage.
Tensor mirrored(const Tensor& x, Device device) {
  if (!x.defined()) return x;
  const int64_t size = size_of(x.dtype());
  const Tensor all = Tensor::empty({x.storage()->bytes() / size}, x.dtype(), device);
  copy_memory({all.data(), device}, {x.storage()->data(), x.device()}, all.size(0) * size);
  return all.as_strided(x.shape(), x.strides(), x.byte_offset() / size);
}

// Whole numbers from `low` up to but not including `high`.
Tensor numbers(const Shape& shape, int64_t low, int64_t high, DType dtype = DType::int64) {
  static std::mt19937_64 random(1);
  std::vector<int64_t> values(count_of(shape));
  for (int64_t& value : values) value = std::uniform_int_distribution(low, high - 1)(random);
  return astype(from_values(values, shape), dtype);
}

// With ties, and every special value of the dtype.
Tensor awkward(const Shape& shape, DType dtype) {
  if (!is_floating(dtype)) {
    const Tensor values = numbers(shape, -40, 40);
    for (int64_t i = 0; i < values.element_count(); i += 7)
      values.data<int64_t>()[i] = i % 2 == 0 ? INT64_MAX : INT64_MIN + i % 3;
    return astype(values, dtype);
  }
  const Tensor values = numbers(shape, -40, 40, DType::float64);
  const double specials[] = {-0.0, NAN, INFINITY, -INFINITY, -NAN, 1e-42, 1 + 1e-12};
  for (int64_t i = 3; i < values.element_count(); i += 11)
    values.data<double>()[i] = specials[i % 7];
  return astype(values, dtype);
}

::testing::AssertionResult has_same_bits(const Tensor& actual, const Tensor& expected) {
  const Tensor left = contiguous(mirrored(actual, {}));
  const Tensor right = contiguous(expected);
  const int64_t size = size_of(right.dtype());
  for (int64_t i = 0; i < right.element_count(); ++i) {
    if (std::memcmp(left.data() + i * size, right.data() + i * size, size) != 0) {
      return ::testing::AssertionFailure() << "element " << i << " of " << name_of(right.dtype())
                                           << " " << to_string(right.shape()) << " differs";
    }
  }
  return ::testing::AssertionSuccess();
}

// `compute(device)` gives a tensor there.
template <class Compute>
::testing::AssertionResult is_as_on_cpu(const Compute& compute) {
  return has_same_bits(compute(gpu_device()), compute(Device{}));
}

struct Indexing {
  Tensor x;
  Tensors indices;
  Shape shape;
  Shape sources;
  IndexMode mode = IndexMode::raise;

  Selection selection() const { return {"test", shape, sources, {5, 6}, mode}; }

  Tensors indices_on(Device device) const {
    Tensors copies;
    for (const Tensor& positions : indices) copies.push_back(mirrored(positions, device));
    return copies;
  }

  Tensor gather(Device device) const {
    Tensor result = Tensor::empty(shape, x.dtype(), device);
    kernels_on<IndexingKernels>(device).gather(selection(), mirrored(x, device), indices_on(device),
                                               result);
    return result;
  }

  Tensor scatter(Write write, const Tensor& values, const Tensor& target) const {
    const Device device = target.device();
    kernels_on<IndexingKernels>(device).scatter(selection(), write, mirrored(values, device),
                                                indices_on(device), target);
    return target;
  }

  void expect_as_on_cpu(const Tensor& values) const {
    EXPECT_TRUE(is_as_on_cpu([&](Device device) { return gather(device); }));
    for (const Write write : {Write::set, Write::add}) {
      if (write == Write::add && is_floating(x.dtype()) && size_of(x.dtype()) == 2) continue;
      EXPECT_TRUE(is_as_on_cpu([&](Device device) {
        return scatter(write, values, mirrored(x, device));
      })) << (write == Write::add ? "adding" : "setting");
    }
  }

  void expect_as_on_cpu() const { expect_as_on_cpu(numbers(shape, 0, 3, x.dtype())); }
};

TEST(GpuIndexing, RowsOfAnyDtypeAndAlignmentAreMoved) {
  for (const DType dtype : {DType::boolean, DType::int8, DType::uint16, DType::bfloat16,
                            DType::int32, DType::float32, DType::int64, DType::float64}) {
    // The width of the rows, and the columns that are left out before and after them.
    for (const auto [width, before, after] :
         {std::array{16, 0, 0}, {16, 2, 14}, {16, 0, 1}, {6, 0, 10}, {1, 0, 0}}) {
      const Tensor all = numbers({2, 9, before + width + after}, 0, 100, dtype);
      Indexing{slice(all, 2, before, before + width),
               {numbers({12, 1}, -9, 9)},
               {2, 12, width},
               {0, by_index, 2}}
          .expect_as_on_cpu();
    }
  }
}

TEST(GpuIndexing, AxesMayBeStridedRepeatedOrIndexedTogether) {
  const Tensor x = numbers({5, 6, 7}, 0, 1000, DType::float32);
  const Tensor turned = flip(permute_dims(numbers({7, 5, 6}, 0, 1000), {1, 2, 0}), {0, 2});
  for (const Tensor& source : {x, turned}) {
    const Indexing cases[] = {
        {source, {numbers({5, 6, 9}, -7, 7)}, {5, 6, 9}, {0, 1, by_index}},
        {source, {numbers({5, 1, 7}, 0, 6)}, {5, 1, 7}, {0, by_index, 2}},
        {source, {flip(numbers({8, 7}, 0, 6))}, {5, 8, 7}, {0, by_index, 2}},
        {source, {numbers({11}, 0, 7)}, {5, 6, 11}, {0, 1, by_index}},
        {source,
         {numbers({4, 1, 1}, 0, 5), numbers({3, 1}, 0, 7, DType::uint64)},
         {4, 3, 6},
         {by_index, 2, by_index}},
        {slice(source, 0, 2, 3), {numbers({4, 1}, 0, 6)}, {3, 4, 7}, {0, by_index, 2}},
        {source, {numbers({}, 0, 5)}, {6, 7}, {by_index, 0, 1}},
        {source, {}, {5, 6, 7}, {0, 1, 2}},
        {source, {numbers({0}, 0, 7)}, {5, 6, 0}, {0, 1, by_index}}};
    for (const Indexing& indexing : cases) {
      SCOPED_TRACE(to_string(indexing.shape));
      indexing.expect_as_on_cpu();
      indexing.expect_as_on_cpu(numbers({}, 1, 9, source.dtype()));
    }
  }
}

TEST(GpuIndexing, AFewWritesToAnElementAreAddedInOrder) {
  const Indexing rows{gaussian({40, 5}, 1), {numbers({2500, 1}, 0, 40)}, {2500, 5}, {by_index, 1}};
  rows.expect_as_on_cpu(gaussian(rows.shape, 2));
}

TEST(GpuIndexing, ManyWritesToAnElementAreAllAdded) {
  const int64_t count = on_hardware() ? 300000 : 4500;
  for (const DType dtype : {DType::float32, DType::int16}) {
    Indexing{numbers({4, 3}, 0, 9, dtype), {numbers({count, 1}, 0, 4)}, {count, 3}, {by_index, 1}}
        .expect_as_on_cpu();
    Indexing{numbers({3, 2}, 0, 9, dtype), {numbers({3, 515}, 0, 2)}, {3, 515}, {0, by_index}}
        .expect_as_on_cpu();
    Indexing{numbers({3, 2}, 0, 9, dtype), {numbers({256}, 1, 2)}, {3, 256}, {0, by_index}}
        .expect_as_on_cpu();
  }
}

TEST(GpuIndexing, WrappingAndClippingNeverWaitForTheDevice) {
  for (const IndexMode mode : {IndexMode::wrap, IndexMode::clip}) {
    for (const DType dtype : {DType::int64, DType::uint64}) {
      const Indexing indexing{gaussian({7}, 1), {awkward({50}, dtype)}, {50}, {by_index}, mode};
      const int64_t before = gpu::counts_of(gpu_device()).downloaded_bytes;
      indexing.gather(gpu_device());
      EXPECT_EQ(gpu::counts_of(gpu_device()).downloaded_bytes, before);
      indexing.expect_as_on_cpu();
    }
  }
}

TEST(GpuIndexing, TheFirstBadIndexIsNamedAndNothingIsWritten) {
  Indexing indexing{
      gaussian({4, 3}, 1),
      {from_values<int64_t>({0, -1, 3, 2}, {4}), flip(from_values<int64_t>({0, 9, -4, 1}, {4}))},
      {4},
      {by_index, by_index}};
  const Tensor target = on_gpu(indexing.x);
  EXPECT_ERROR(indexing.scatter(Write::add, gaussian({4}, 2), target), IndexError,
               "test: index -4 is out of range for axis 6 with size 3");
  EXPECT_TRUE(has_same_bits(target, indexing.x));
  indexing.mode = IndexMode::strict;
  EXPECT_ERROR(indexing.gather(gpu_device()), IndexError, "index -1 is out of range for axis 5");
  indexing.mode = IndexMode::clip;
  indexing.x = gaussian({4, 0}, 1);
  EXPECT_ERROR(indexing.gather(gpu_device()), IndexError, "axis 6 with size 0");
  Indexing{gaussian({4}, 1), {numbers({3}, 0, 4)}, {3}, {by_index}}.expect_as_on_cpu();
}

TEST(GpuIndexing, CountsUp) {
  EXPECT_TRUE(is_as_on_cpu([](Device device) {
    Tensor result = Tensor::empty({3, 333}, DType::int64, device);
    kernels_on<IndexingKernels>(device).count_up(result);
    return result;
  }));
}

TEST(GpuSequences, RowsOfAnyLengthAreOrderedStably) {
  // Rows, their length, and the positions that are wanted.
  std::vector<std::array<int64_t, 3>> sizes{{3, 1, 1},       {700, 3, 2},     {5, 700, 700},
                                            {1, 2048, 2048}, {2, 2049, 2049}, {1, 9000, 9000},
                                            {2, 6200, 10},   {1, 8300, 3000}};
  if (on_hardware()) sizes.insert(sizes.end(), {{1, 3000001, 3000001}, {40, 128256, 50}});
  for (const DType dtype : ordered_dtypes) {
    bool descending = is_floating(dtype);
    for (const auto& size : sizes) {
      const Tensor rows = awkward({size[0], size[1]}, dtype);
      descending = !descending;
      EXPECT_TRUE(is_as_on_cpu([&](Device device) {
        Tensor positions = Tensor::empty({size[0], size[2]}, DType::int64, device);
        kernels_on<SequenceKernels>(device).order(to_device(rows, device), descending, positions);
        return positions;
      })) << name_of(dtype);
    }
  }
}

TEST(GpuSequences, TheFirstExtremeIsFound) {
  std::vector<Shape> shapes{{1, 1}, {70, 3}, {33, 9}, {5, 100}, {3, 1024}, {2, 5000}};
  if (on_hardware()) shapes.push_back({2, 3000001});
  for (const DType dtype : ordered_dtypes) {
    for (const Shape& shape : shapes) {
      for (const Tensor& rows : {awkward(shape, dtype), numbers(shape, -3000, 3000, dtype)}) {
        for (const int way : {0, 1, 2, 3}) {
          EXPECT_TRUE(is_as_on_cpu([&](Device device) {
            Tensor positions = Tensor::empty({shape[0]}, DType::int64, device);
            EXPECT_TRUE(kernels_on<SequenceKernels>(device).find_extremes(
                to_device(rows, device), way % 2 == 0, way / 2 == 0, positions));
            return positions;
          })) << name_of(dtype);
        }
      }
    }
  }
}

TEST(GpuSequences, ARowOfSkippedNaNsIsReported) {
  const Tensor rows = gaussian({2, 3000}, 1);
  const Tensor positions = Tensor::empty({2}, DType::int64, gpu_device());
  const SequenceKernels& kernels = kernels_on<SequenceKernels>(gpu_device());
  std::fill_n(rows.data<float>(), 3000, NAN);
  EXPECT_FALSE(kernels.find_extremes(on_gpu(rows), true, true, positions));
  rows.data<float>()[2999] = -INFINITY;
  EXPECT_TRUE(kernels.find_extremes(on_gpu(rows), true, true, positions));
  EXPECT_EQ(to_vector<int64_t>(on_cpu(positions))[0], 2999);
}

TEST(GpuSequences, ValuesFindTheirPlacesOnEitherSide) {
  for (const DType dtype : ordered_dtypes) {
    const Tensor values = awkward({300}, dtype);
    for (const int64_t length : {0, 1, 101}) {
      const Tensor sorted = sort(awkward({length}, dtype));
      for (const Side side : {Side::left, Side::right}) {
        EXPECT_TRUE(is_as_on_cpu([&](Device device) {
          Tensor positions = Tensor::empty({300}, DType::int64, device);
          kernels_on<SequenceKernels>(device).search(to_device(sorted, device),
                                                     to_device(values, device), side, positions);
          return positions;
        })) << name_of(dtype);
      }
    }
  }
}

Tensor scanned(const Tensor& factors, const Tensor& terms, Device device) {
  const Tensor& operand = factors.defined() ? factors : terms;
  Tensor result = Tensor::empty(operand.shape(), operand.dtype(), device);
  kernels_on<SequenceKernels>(device).scan(mirrored(factors, device), mirrored(terms, device), 1,
                                           result);
  return result;
}

TEST(GpuSequences, ScansGoAlongShortAndLongAxes) {
  std::vector<Shape> shapes{{2, 1, 3},    {3, 50, 1},  {2, 301, 1},
                            {2, 2500, 2}, {2, 131, 9}, {1, 4200, 8}};
  if (on_hardware()) shapes.insert(shapes.end(), {{1, 3000001, 1}, {3, 1000, 1000}});
  for (const DType dtype : {DType::float32, DType::float64, DType::int64}) {
    for (const Shape& shape : shapes) {
      const bool floating = is_floating(dtype);
      // Odd factors never make an integer product 0.
      const Tensor factors =
          floating ? astype(exp(gaussian(shape, 1, 0.002F)), dtype) : numbers(shape, -9, 9) * 2 + 1;
      const Tensor terms = floating ? astype(gaussian(shape, 2), dtype) : numbers(shape, -99, 99);
      for (const auto& [left, right] :
           {std::pair(factors, terms), {factors, Tensor()}, {Tensor(), terms}}) {
        const Tensor actual = scanned(left, right, gpu_device());
        const Tensor expected = scanned(left, right, {});
        EXPECT_TRUE(floating ? is_close(actual, expected, dtype == DType::float32 ? 2e-7 : 1e-8)
                             : has_same_bits(actual, expected));
      }
    }
  }
}

TEST(GpuSequences, AStretchOfFactorsMayOverflowWhereTheProductDoesNot) {
  std::vector<double> factors(3 * 3000, 1);
  std::fill_n(factors.begin(), 3000, 1e10);
  factors[5] = 0;
  factors[3000] = 1e-300;
  std::fill_n(factors.begin() + 4100, 5, 1e100);
  factors[6007] = INFINITY;
  const Tensor rows = from_values(factors, {3, 3000});
  EXPECT_TRUE(is_close(scanned(rows, {}, gpu_device()), scanned(rows, {}, {}), 1e-12));
}

TEST(GpuRandom, DrawsHaveTheBitsOfTheCpusWhereverTheStateIs) {
  const Tensor seeded = from_values<uint64_t>({0xFEDCBA9876543210, 0x100000007}, {2});
  const std::pair<DType, uint64_t> kinds[] = {
      {DType::float32, 0},         {DType::float64, 0}, {DType::boolean, 1 << 30},
      {DType::boolean, 1LL << 32}, {DType::int64, 10},  {DType::int64, UINT64_MAX}};
  for (const auto& kind : kinds) {
    for (const int64_t count : {0, 1, 1003, 1030}) {
      EXPECT_TRUE(is_as_on_cpu([&](Device device) {
        const auto [dtype, range] = kind;
        const RandomKernels& kernels = kernels_on<RandomKernels>(device);
        const Tensor state = count == 1003 ? to_device(seeded, device) : seeded;
        const int64_t shift = count == 1030 ? 1 : 0;
        // All of it is downloaded, and initcheck would report an unwritten element.
        Tensor result =
            Tensor::zeros({count + shift}, dtype, device).as_strided({count}, {1}, shift);
        if (is_floating(dtype)) kernels.fractions(state, result);
        if (dtype == DType::boolean) kernels.coins(state, range, result);
        if (dtype == DType::int64) kernels.integers(state, -7, range, result);
        return result;
      }));
    }
  }
}

}  // namespace
}  // namespace treadle::testing
