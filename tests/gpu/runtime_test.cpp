// Memory, copies, streams and graphs.

#include <unistd.h>

#include <numeric>
#include <thread>

#include "core/gpu/queue.h"
#include "core/gpu/state.h"
#include "core/gpu/warnings.h"
#include "core/storage.h"
#include "core/transfer.h"
#include "gpu/support.h"
#include "ops/rows.h"
#include "support/errors.h"
#include "support/forked_child.h"
#include "treadle/log.h"
#include "treadle/products.h"

namespace treadle::testing {
namespace {

// One launch, with one table: row i of the result is row i + `steps` of `x`, going round.
Tensor rolled(const Tensor& x, int steps) {
  std::vector<int32_t> rows(x.size(0));
  for (int row = 0; row < x.size(0); ++row)
    rows[row] = static_cast<int32_t>((row + steps) % x.size(0));
  return take_rows(x, Tensor::of(rows, {x.size(0)}));
}

Tensor rolled_often(Tensor x, int times, int steps = 1) {
  for (int time = 0; time < times; ++time) x = rolled(x, steps);
  return x;
}

TEST(Copies, SurviveManyTurnsOfThePinnedBuffers) {
  std::vector<std::vector<int32_t>> sent;
  Tensors copies;
  for (const int64_t count : {1, 700'001, 3, 2'500'000, 0, 900'000, 65}) {
    std::vector<int32_t>& values = sent.emplace_back(count);
    std::iota(values.begin(), values.end(), static_cast<int32_t>(sent.size()));
    copies.push_back(from_values(values, {count}, gpu_device()));
  }
  for (size_t index = 0; index < sent.size(); ++index) {
    EXPECT_TRUE(to_vector<int32_t>(copies[index]) == sent[index]) << index;
  }
}

TEST(Copies, ReadTheHostsMemoryBeforeTheyReturn) {
  const Tensor source = Tensor::of(std::vector{1.0F, 2.0F}, {2});
  const Tensor copy = on_gpu(source);
  source.data<float>()[0] = 7;
  EXPECT_TRUE(is_close(copy, std::vector{1.0, 2.0}, 0));
}

TEST(Copies, GoBetweenTwoDevices) {
  const Device second{gpu_device().kind, gpu_device().index + 1};
  if (on_hardware() && std::ranges::count(available_devices(), second) == 0)
    GTEST_SKIP() << "there is no second GPU";
  const Tensor x = gaussian({9, 5}, 1);
  const Tensor result = rolled(to_device(rolled(on_gpu(x), 2), second), 3);
  EXPECT_EQ(result.device(), second);
  EXPECT_TRUE(is_close(result, rolled(x, 5), 0));
}

TEST(Memory, IsCountedReusedAndGivenBack) {
  const Device device = gpu_device();
  release_cached_memory(device);
  const MemoryUsage before = memory_usage(device);
  constexpr int64_t bytes = int64_t{70} << 20;
  auto storage = Storage::allocate(bytes, device);
  const std::byte* address = storage->data();
  EXPECT_EQ(memory_usage(device).in_use, before.in_use + bytes);
  storage.reset();
  EXPECT_EQ(memory_usage(device).in_use, before.in_use);
  EXPECT_GE(memory_usage(device).reserved, before.reserved + bytes);
  if (!memory_is_exact()) {
    EXPECT_EQ(Storage::allocate(bytes, device)->data(), address);
  }
  release_cached_memory(device);
  EXPECT_EQ(memory_usage(device).reserved, before.reserved);
}

TEST(Memory, OutOfMemoryIsAnErrorThatLeavesTheDeviceUsable) {
  const Device device = gpu_device();
  const int64_t total = gpu::facts_of(device).memory_bytes;
  const Tensor x = gaussian({9, 5}, 1);
  const Tensor kept = on_gpu(x);
  const std::string message = "out of memory on " + to_string(device);
  EXPECT_ERROR(Storage::allocate(total + 1, device), OutOfMemoryError, message);
  EXPECT_ERROR(Storage::allocate(total, device), OutOfMemoryError, message);
  const auto too_much = [&] {
    rolled_often(kept, 5);
    Storage::allocate(total, device);
  };
  EXPECT_ERROR(gpu::as_graph(device, too_much), OutOfMemoryError, message);
  EXPECT_TRUE(is_close(rolled(kept, 2), rolled(x, 2), 0));
}

TEST(Memory, AfterOutOfMemoryTheCacheLeavesRoomForTheVendorsLibraries) {
  const Device device = gpu_device();
  const int64_t piece = gpu::facts_of(device).memory_bytes / 16;
  release_cached_memory(device);
  const int64_t reserved = memory_usage(device).reserved;
  const auto fill = [&] {
    std::vector<std::shared_ptr<Storage>> pieces(17);
    for (auto& storage : pieces) storage = Storage::allocate(piece, device);
  };
  EXPECT_THROW(fill(), OutOfMemoryError);
  const auto small = Storage::allocate(1, device);
  EXPECT_LE(memory_usage(device).reserved, reserved + CachingAllocator::segment_bytes);
}

TEST(Memory, ThatIsCachedMakesWayForALargerRequest) {
  const Device device = gpu_device();
  const int64_t total = gpu::facts_of(device).memory_bytes;
  if (on_hardware()) GTEST_SKIP() << "other programs may be using the card";
  Storage::allocate(total / 20 * 10, device);
  EXPECT_NO_THROW(Storage::allocate(total / 20 * 11, device));
  release_cached_memory(device);
}

TEST(Streams, AnEventOrdersThem) {
  const Tensor x = gaussian({11, 40}, 1);
  const gpu::Stream first(gpu_device());
  const gpu::Stream second(gpu_device());
  ASSERT_NE(first.handle(), second.handle());
  const gpu::Event start = first.record();
  Tensor y;
  {
    const gpu::StreamScope scope(first);
    EXPECT_EQ(gpu::Stream::current(gpu_device()).handle(), first.handle());
    y = rolled_often(on_gpu(x), 7);
  }
  EXPECT_NE(gpu::Stream::current(gpu_device()).handle(), first.handle());
  const gpu::Event written = first.record();
  second.wait(written);
  const gpu::StreamScope scope(second);
  EXPECT_TRUE(is_close(rolled(y, 1), rolled(x, 8), 0));
  EXPECT_TRUE(written.done());
  EXPECT_GE(written.seconds_since(start), 0);
}

TEST(Streams, MemoryThatAnotherStillReadsIsNotReused) {
  const Tensor x = gaussian({11, 40}, 1);
  const gpu::Stream reader(gpu_device());
  release_cached_memory(gpu_device());
  Tensor source = on_gpu(x);
  reader.wait(gpu::Stream::current(gpu_device()).record());
  Tensor result;
  {
    const gpu::StreamScope scope(reader);
    result = rolled(source, 3);
  }
  source = {};
  const Tensor successor = Tensor::zeros({11, 40}, DType::float32, gpu_device());
  gpu::Stream::current(gpu_device()).synchronize();
  reader.synchronize();
  EXPECT_TRUE(is_close(result, rolled(x, 3), 0));
}

TEST(Graphs, ReplayWithEachRoundsOwnInputsAndTables) {
  const Device device = gpu_device();
  constexpr int launches = 40;
  constexpr int rounds = 8;
  release_cached_memory(device);
  Tensors inputs;
  Tensors results;
  for (int round = 0; round < rounds; ++round) inputs.push_back(on_gpu(gaussian({13, 6}, round)));
  const gpu::Counts before = gpu::counts_of(device);
  for (int round = 0; round < rounds; ++round) {
    results.push_back(Tensor::empty({13, 6}, DType::float32, device));
    gpu::as_graph(device, [&] {
      const Tensor last = rolled_often(inputs[round], launches, round);
      copy_memory({results[round].data(), device}, {last.data(), device}, last.storage()->bytes());
    });
  }
  const gpu::Counts after = gpu::counts_of(device);
  for (int round = 0; round < rounds; ++round) {
    EXPECT_TRUE(is_close(results[round], rolled(on_cpu(inputs[round]), launches * round), 0));
  }
  EXPECT_LE(after.uploaded_bytes - before.uploaded_bytes, rounds * 13 * 4);
  if (!replays_are_certain()) return;
  EXPECT_EQ(after.graphs_built - before.graphs_built, 2);
  EXPECT_EQ(after.replayed - before.replayed, (rounds - 2) * launches);
  EXPECT_GT(after.graph_updates, before.graph_updates);
}

TEST(Graphs, LetTheHostReadInTheMiddle) {
  const Tensor x = gaussian({13, 6}, 1);
  for (int round = 0; round < 5; ++round) {
    Tensor result;
    gpu::as_graph(gpu_device(), [&] {
      const Tensor halfway = on_cpu(rolled_often(on_gpu(x), 6, round));
      result = rolled_often(on_gpu(halfway), 6, round + 1);
    });
    EXPECT_TRUE(is_close(result, rolled(x, 12 * round + 6), 0));
  }
}

TEST(Graphs, OfSeveralThreadsStayApart) {
  const auto work = [](int steps) {
    const Tensor x = gaussian({13, 6}, steps);
    for (int round = 0; round < 6; ++round) {
      Tensor result = rolled(on_gpu(x), steps);
      gpu::as_graph(gpu_device(), [&] { result = rolled_often(result, 9, steps); });
      EXPECT_TRUE(is_close(result, rolled(x, 10 * steps), 0));
    }
  };
  const std::jthread other(work, 1);
  work(2);
}

TEST(Devices, AForkedChildGetsAnErrorAndMayDropItsTensors) {
  Tensor x = on_gpu(gaussian({3, 2}, 1));
  EXPECT_TRUE(holds_in_a_forked_child([&] {
    try {
      on_cpu(x);
    } catch (const UnsupportedError&) {
      x = {};
      return true;
    }
    return false;
  }));
}

TEST(Graphs, HoldWarningsUntilOtherThreadsCanUseTheDevice) {
  std::vector<std::string> heard;
  const LogHandler before = set_log_handler([&](LogLevel /*level*/, std::string_view message) {
    std::jthread([&] {
      const std::unique_lock lock(gpu::DeviceState::of(gpu_device()).mutex, std::try_to_lock);
      heard.emplace_back(lock.owns_lock() ? message : "with the device held");
    }).join();
  });
  gpu::as_graph(gpu_device(),
                [] { gpu::as_graph(gpu_device(), [] { gpu::warn_when_free("inside"); }); });
  gpu::warn_when_free("outside");
  set_log_handler(before);
  EXPECT_EQ(heard, (std::vector<std::string>{"inside", "outside"}));
}

TEST(Devices, AThreadsFirstWorkMayBeAProduct) {
  const Tensor x = gaussian({24, 24}, 1);
  const Tensor operand = on_gpu(x);
  Tensor product = matmul(operand, operand);
  product = {};  // the thread reuses this memory, and so makes no call before the product
  std::jthread([&] { product = matmul(operand, operand); }).join();
  EXPECT_TRUE(is_close(product, matmul(x, x), 1e-5));
}

[[noreturn]] void list_devices_and_fork() {
  if (available_devices().size() == 1) _exit(2);
  const bool ruled_out = holds_in_a_forked_child([] {
    try {
      Tensor::empty({1}, DType::float32, gpu_device());
    } catch (const UnsupportedError&) {
      return available_devices().size() == 1;
    }
    return false;
  });
  _exit(ruled_out ? 0 : 1);
}

TEST(Devices, ListingThemRulesThemOutForAForkedChild) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, which has used no GPU
  // Not a pattern, since regexec hangs under the emulator's preloaded sanitizer.
  EXPECT_EXIT(list_devices_and_fork(), ::testing::ExitedWithCode(0), ::testing::Eq(std::string()));
}

TEST(Devices, OneThatIsNotThereIsNamed) {
  const Device missing{gpu_device().kind, 99};
  EXPECT_ERROR(Tensor::empty({1}, DType::float32, missing), UnsupportedError,
               to_string(missing) + " is not available");
}

}  // namespace
}  // namespace treadle::testing
