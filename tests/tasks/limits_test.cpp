#include <fmt/core.h>

#include "models/sentence_head.h"
#include "support/errors.h"
#include "support/gaussian.h"
#include "tasks/sample_model.h"
#include "treadle/files.h"
#include "treadle/generator.h"
#include "treadle/translator.h"

namespace treadle {
namespace {

template <class Task>
void expect_refusal(std::string_view config, const std::string& message) {
  const testing::ScratchFolder folder;
  testing::copy_sample_model(folder);
  folder.write("config.json", config);
  EXPECT_ERROR(Task(folder.path().string(), {.device = "cpu"}), FormatError, message);
}

std::string llama_with(std::string_view more) {
  return fmt::format(R"({{"model_type": "llama", "vocab_size": 19, "hidden_size": 8, )"
                     R"("num_hidden_layers": 1, {}}})",
                     more);
}

TEST(ConfigLimits, SizesThatNoTensorBoundsAreRefused) {
  expect_refusal<Generator>(
      llama_with(R"("intermediate_size": 133, "num_attention_heads": 16000000, "head_dim": 4096)"),
      "attention of width 65536000000");
  expect_refusal<Generator>(
      llama_with(R"("intermediate_size": 16000000, "num_attention_heads": 2)"),
      "feed-forward layers of width 16000000");
  expect_refusal<Generator>(
      llama_with(R"("intermediate_size": 133, "num_attention_heads": 2, "head_dim": 16000000)"),
      "rotary heads have the size 16000000");
  expect_refusal<Translator>(
      R"({"model_type": "t5", "vocab_size": 19, "d_model": 8, "d_ff": 8, "d_kv": 1, "num_layers": 1,
          "num_heads": 65536, "relative_attention_max_distance": 65536})",
      "and at most 64");
}

TEST(ConfigLimits, ANegativeEpsilonIsNamed) {
  expect_refusal<Generator>(
      llama_with(R"("intermediate_size": 133, "num_attention_heads": 2, "rms_norm_eps": -1)"),
      "negative epsilon");
}

TEST(ConfigLimits, ASentenceModelHasFewModules) {
  const testing::ScratchFolder folder;
  std::string modules = R"([{"type": "Transformer"})";
  for (int count = 0; count < 16; ++count) modules += R"(, {"type": "Normalize"})";
  folder.write("modules.json", modules + "]");
  EXPECT_ERROR(SentenceHead(folder.path(), 8), FormatError, "it lists 17 modules");
}

TEST(Context, AModelWithAlibiDoesNotGoOnFromACutPrompt) {
  const testing::ScratchFolder folder;
  testing::copy_sample_model(folder);
  folder.write("config.json", R"({"model_type": "mpt", "vocab_size": 19, "d_model": 8, "n_heads": 2,
                                  "n_layers": 1, "max_seq_len": 6})");
  NamedTensors weights;
  for (const auto& [module, shape] : {std::pair<std::string, Shape>{"wte", {19, 8}},
                                      {"blocks.0.norm_1", {8}},
                                      {"blocks.0.attn.Wqkv", {24, 8}},
                                      {"blocks.0.attn.out_proj", {8, 8}},
                                      {"blocks.0.norm_2", {8}},
                                      {"blocks.0.ffn.up_proj", {32, 8}},
                                      {"blocks.0.ffn.down_proj", {8, 32}},
                                      {"norm_f", {8}}}) {
    weights[module + ".weight"] = testing::gaussian(shape, 1);
  }
  save(folder.path() / "model.safetensors", weights);

  const Generator generator(folder.path().string(), {.device = "cpu"});
  const auto continued = [&](size_t length) {
    TextStream stream =
        generator.stream_ids(std::vector<int32_t>(length, 5), {.max_new_tokens = 3});
    while (stream.next()) continue;
    return stream.result();
  };
  EXPECT_EQ(continued(2).token_ids.size(), 3);
  const Result cut = continued(10);
  EXPECT_EQ(cut.token_ids.size(), 0);
  EXPECT_EQ(cut.finish_reason, FinishReason::length);
}

}  // namespace
}  // namespace treadle
