#include <gtest/gtest.h>

#include "tasks/sample_model.h"
#include "treadle/error.h"
#include "treadle/generator.h"

namespace treadle {
namespace {

TEST(Async, AResultOutlivesItsGeneratorAndAnErrorReachesItsReader) {
  const testing::ScratchFolder folder;
  testing::copy_sample_model(folder);
  const std::vector<std::string> prompts{"a b", "c"};
  const DecodingOptions options{.max_new_tokens = 5, .min_new_tokens = 5};
  const auto load = [&] { return Generator(folder.path().string(), {.device = "cpu"}); };

  auto pending = load().generate_async(prompts, options);
  auto failing = load().generate_async(prompts, {.beam_size = -1});
  const std::vector<Result> found = pending.get();
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[1].token_ids.size(), 5);
  EXPECT_EQ(found[1].token_ids, load().generate(prompts, options)[1].token_ids);
  EXPECT_THROW(failing.get(), ArgumentError);
}

}  // namespace
}  // namespace treadle
