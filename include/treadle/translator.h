#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "treadle/options.h"
#include "treadle/result.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

struct TranslationOptions {
  // Codes such as "de", which become whatever the model needs: T5's task prefix, or the
  // language tokens of NLLB, M2M-100, mBART and a multilingual Marian.
  std::string source_language;
  std::string target_language;
  // Put before each text, in place of what the languages would add: "summarize: ".
  std::string prompt;
  // Translate sentence by sentence with models that were trained on single sentences.
  bool split_sentences = true;

  // The rest don't apply to scoring.
  std::vector<std::string> target_prefixes;  // what each translation begins with; none, or one each
  // Between 0 and 1, a prefix is only favoured: its next token gets this share of the probability.
  float prefix_bias = 0;
  // Weighs, in the score, the log of the attention that each source token got, up to 1.
  float coverage_penalty = 0;
  // Keep to the tokens that a CTranslate2 model's vmap.txt lists for each source.
  bool use_vocabulary_map = false;
  // In the text, replace an unknown token by the piece of the source that it attended to most.
  bool replace_unknowns = false;
  bool return_attention = false;
};

// Runs an encoder-decoder model from text to text. Calls from several threads share batches.
class Translator {
 public:
  // `model` is a folder, or a Hugging Face model as `name` or `name@revision`.
  explicit Translator(const std::string& model, const ModelOptions& options = {},
                      const Monitor& monitor = {});

  // A blank text gives an empty result. A text that is too long for the model is translated in
  // parts, with a warning.
  std::vector<Result> translate(const std::vector<std::string>& texts,
                                const DecodingOptions& decoding = {},
                                const TranslationOptions& options = {},
                                const Monitor& monitor = {}) const;
  // The same on a thread of its own, which also calls the callbacks.
  std::future<std::vector<Result>> translate_async(std::vector<std::string> texts,
                                                   DecodingOptions decoding = {},
                                                   TranslationOptions options = {},
                                                   Monitor monitor = {}) const;
  // Writes `num_hypotheses` lines for each line, in flat memory, and returns how many it read. If
  // it fails or is cancelled, `output` is left as it was.
  int64_t translate_file(const std::filesystem::path& source, const std::filesystem::path& output,
                         const DecodingOptions& decoding = {},
                         const TranslationOptions& options = {}, const Monitor& monitor = {}) const;

  // Scores each target, end token included, as the translation of its source.
  std::vector<Score> score(const std::vector<std::string>& sources,
                           const std::vector<std::string>& targets,
                           const TranslationOptions& options = {},
                           const Monitor& monitor = {}) const;
  // Likewise writes a line of JSON for each pair of lines, as `treadle score` does.
  int64_t score_file(const std::filesystem::path& source, const std::filesystem::path& target,
                     const std::filesystem::path& output, const TranslationOptions& options = {},
                     const Monitor& monitor = {}) const;

  // The logits after each of `decoder_ids`, which begin with the decoder's start token: float32,
  // [tokens, vocabulary].
  Tensor logits(std::span<const int32_t> source_ids, std::span<const int32_t> decoder_ids,
                const Monitor& monitor = {}) const;

  // Frees the model's memory once the calls under way have ended. Until `reload`, which reads its
  // files again, any other call is an ArgumentError. Both affect every copy of this object.
  void unload();
  void reload();
  bool is_loaded() const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace treadle
#pragma GCC visibility pop
