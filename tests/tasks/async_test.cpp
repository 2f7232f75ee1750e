#include <gtest/gtest.h>

#include "support/scratch.h"
#include "treadle/error.h"
#include "treadle/generator.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

TEST(Async, AResultOutlivesItsGeneratorAndAnErrorReachesItsReader) {
  const fs::path sample = fs::path(TREADLE_SOURCE_DIR) / "tests/fixtures/converted/version-1";
  const testing::ScratchFolder folder;
  for (const char* name : {"config.json", "tokenizer.json"}) fs::copy(sample / name, folder.path());
  fs::copy(sample / "float32.safetensors", folder.path() / "model.safetensors");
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
