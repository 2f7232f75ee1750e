#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <cstdlib>

#include "backends/gpu/forks/forks.h"
#include "core/gpu/queue.h"
#include "decoding/batch.h"
#include "decoding/random_model.h"
#include "gpu/support.h"
#include "support/scratch.h"
#include "support/variables.h"
#include "tasks/devices.h"
#include "treadle/views.h"

namespace treadle {
namespace {

using testing::gpu_device;

constexpr int layers = 4;

// What the device does for `steps` steps of a request, after `skipped` others.
gpu::Counts counts_for(Request request, int skipped, int64_t steps) {
  const Model model = testing::random_model(layers, WeightType::float16, false, gpu_device());
  Job job(std::move(request), model);
  const std::array jobs{&job};
  for (int step = 0; step < skipped; ++step) run_step(model, jobs);
  const gpu::Counts before = gpu::counts_of(gpu_device());
  for (int step = 0; step < steps; ++step) run_step(model, jobs);
  const gpu::Counts after = gpu::counts_of(gpu_device());
  EXPECT_FALSE(job.error());
  return {.submitted = after.submitted - before.submitted,
          .replayed = after.replayed - before.replayed,
          .graphs_built = after.graphs_built - before.graphs_built,
          .graph_updates = after.graph_updates - before.graph_updates,
          .downloaded_bytes = after.downloaded_bytes - before.downloaded_bytes};
}

[[noreturn]] void check_steady_steps_and_exit() {
  constexpr int64_t steps = 12;  // past the end of a page
  for (const int beams : {1, 3}) {
    const gpu::Counts counts =
        counts_for({.prompt = {1, 2}, .search = {.beam_size = beams}}, 8, steps);
    fmt::print(stderr, "{} beams: {} replayed, {} submitted, {} built, {} updates, {} bytes\n",
               beams, counts.replayed, counts.submitted, counts.graphs_built, counts.graph_updates,
               counts.downloaded_bytes);
    EXPECT_GE(counts.replayed, steps * layers * 8);
    EXPECT_LE(counts.submitted, steps * 4);  // the forks, and a tail too short for a graph
    EXPECT_EQ(counts.graphs_built, 0);
    EXPECT_EQ(counts.graph_updates, 0);
    EXPECT_LE(counts.downloaded_bytes, steps * beams * 128);
  }
  std::_Exit(::testing::Test::HasFailure() ? 1 : 0);
}

// In a process of its own, since exact memory never repeats an address. A regular expression for
// its output would hang under the emulator's sanitizer.
TEST(Decoding, SteadyStepsReplayAsGraphsAndDownloadOnlyCandidates) {
  testing::ScopedVariables variables;
  variables.set("TREADLE_GPU_EXACT_MEMORY", "0");
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(check_steady_steps_and_exit(), ::testing::ExitedWithCode(0),
              ::testing::HasSubstr("3 beams"));
}

TEST(Decoding, ScoringDownloadsANumberForEachToken) {
  const Request request{
      .prompt = std::vector<int32_t>(21, 5), .search = {.max_new_tokens = 0}, .score_from = 1};
  EXPECT_EQ(counts_for(request, 0, 1).downloaded_bytes, 20 * size_of(DType::float32));
}

TEST(Decoding, ForksAreCopiedToTheirLastWordAndNoFurther) {
  for (const int64_t words : {1, 1027, 3000}) {
    const Tensor expected = testing::gaussian({3, 3004}, 1);
    const Tensor rows = testing::on_gpu(expected);
    const auto row = [&](int64_t index) { return select(rows, 0, index).data(); };
    const std::array<gpu::Fork, 2> forks{{{row(0), row(1)}, {row(2), row(1)}}};
    gpu::copy_forks(gpu_device(), forks, words * 4);
    for (const int64_t index : {0, 2}) {
      std::copy_n(select(expected, 0, 1).data<float>(), words,
                  select(expected, 0, index).data<float>());
    }
    EXPECT_TRUE(testing::is_close(rows, expected, 0)) << words;
  }
}

TEST(Decoding, AutoPicksAGpuThatIsPresentOnceItsBackendHasPassedOnHardware) {
  const Device::Kind kind = gpu_device().kind;
  const auto chosen = [&](bool passed) {
    return automatic_device(std::array{BackendRecord{kind, "tested", "Some", passed}});
  };
  const testing::ScratchFolder files;
  testing::ScopedVariables variables;
  variables.set("TREADLE_DEVICE_FILES", files.path().string());
  EXPECT_TRUE(chosen(true).is_cpu());
  files.write(kind == Device::Kind::cuda ? "nvidiactl" : "kfd", "");
  EXPECT_TRUE(chosen(true) == Device{kind});
  EXPECT_TRUE(chosen(false).is_cpu());
}

}  // namespace
}  // namespace treadle
