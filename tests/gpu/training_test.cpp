// What only C++ can see of training on a GPU. The rest is in test_training.py.

#include "core/gpu/queue.h"
#include "gpu/support.h"
#include "support/variables.h"
#include "treadle/compile.h"
#include "treadle/losses.h"
#include "treadle/modules.h"
#include "treadle/optim.h"
#include "treadle/random.h"

namespace treadle::testing {
namespace {

struct Training {
  explicit Training(Device device) {
    random::seed(4);
    model = nn::Sequential{nn::Conv1d(1, 2, 3), nn::MaxPool(2), nn::Flatten(), nn::Dropout(0.25),
                           nn::Linear(6, 1)};
    model.to_device(device);
    optimizer.emplace(model.parameters(), optim::AdamOptions{.lr = 0.01},
                      optim::StepOptions{.schedule = optim::warmup(3), .clip_norm = 1});
    batch = {to_device(gaussian({5, 1, 8}, 1), device), to_device(gaussian({5, 1}, 2), device)};
  }

  void run(int steps) const {
    for (int done = 0; done < steps; ++done) step(batch);
  }

  nn::Sequential model;
  std::optional<optim::Adam> optimizer;
  Tensors batch;
  Compiled step{[this](const Tensors& examples) {
    optimizer->zero_grad();
    backward(nn::mse_loss(model(examples[0]), examples[1]));
    optimizer->step();
    return Tensors();
  }};
};

TEST(Training, ACompiledStepReplaysAsGraphsAndSendsOnlyTheRandomState) {
  constexpr int early_steps = 9;
  constexpr int steps = 2;
  // A graph is built anew whenever one of its programs has run often enough to be compiled.
  ScopedVariables variables;
  variables.set("TREADLE_GPU_JIT", "never");
  const Device device = gpu_device();
  Training ours(device);
  ours.run(early_steps);
  const gpu::Counts before = gpu::counts_of(device);
  ours.run(steps);
  const gpu::Counts after = gpu::counts_of(device);

  Training expected(Device{});
  expected.run(early_steps + steps);
  for (const auto& [name, tensor] : ours.model.state_dict()) {
    EXPECT_EQ(tensor.device(), device) << name;
    EXPECT_TRUE(is_close(tensor, expected.model.state_dict().at(name), 1e-4)) << name;
  }
  EXPECT_EQ(after.downloaded_bytes, before.downloaded_bytes);
  EXPECT_LE(after.uploaded_bytes - before.uploaded_bytes, steps * 2 * size_of(DType::uint64));
  if (!replays_are_certain()) return;
  EXPECT_GT(after.replayed - before.replayed, 4 * (after.submitted - before.submitted));
}

}  // namespace
}  // namespace treadle::testing
