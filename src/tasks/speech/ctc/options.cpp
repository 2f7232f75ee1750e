#include "tasks/speech/ctc/options.h"

#include "core/errors.h"
#include "decoding/search_options.h"

namespace treadle {
namespace {

void refuse(bool is_set, std::string_view option) {
  if (!is_set) return;
  fail<ArgumentError>(
      "{} doesn't apply to a CTC model, which writes each frame's likeliest letter in the language "
      "that it was trained on",
      option);
}

}  // namespace

void check_ctc_options(const TranscriptionOptions& options, const DecodingOptions& decoding) {
  const TranscriptionOptions usual;
  refuse(!options.language.empty(), "language");
  refuse(options.task != usual.task, "translation");
  refuse(!options.prompt.empty(), "prompt");
  refuse(options.condition_on_previous_text, "condition_on_previous_text");
  refuse(!options.fallback_temperatures.empty() &&
             options.fallback_temperatures != usual.fallback_temperatures,
         "fallback_temperatures");
  refuse(options.compression_ratio_threshold != usual.compression_ratio_threshold,
         "compression_ratio_threshold");
  refuse(options.log_prob_threshold != usual.log_prob_threshold, "log_prob_threshold");
  refuse(options.no_speech_threshold != usual.no_speech_threshold, "no_speech_threshold");

  refuse(decoding.beam_size.value_or(1) != 1, "beam_size");
  refuse(decoding.max_new_tokens.has_value(), "max_new_tokens");
  refuse(decoding.min_new_tokens.has_value(), "min_new_tokens");
  refuse(decoding.temperature.value_or(0) != 0, "temperature");
  refuse(decoding.top_k.has_value(), "top_k");
  refuse(decoding.top_p.has_value(), "top_p");
  refuse(decoding.seed.has_value(), "seed");
  refuse(decoding.length_penalty.has_value(), "length_penalty");
  refuse(decoding.repetition_penalty.has_value(), "repetition_penalty");
  refuse(decoding.frequency_penalty.has_value(), "frequency_penalty");
  refuse(decoding.presence_penalty.has_value(), "presence_penalty");
  refuse(!decoding.logit_bias.empty(), "logit_bias");
  refuse(decoding.no_repeat_ngram_size.has_value(), "no_repeat_ngram_size");
  refuse(decoding.early_stopping.has_value(), "early_stopping");
  refuse(decoding.suppress_tokens.has_value(), "suppress_tokens");
  refuse(decoding.suppress_sequences.has_value(), "suppress_sequences");
  refuse(decoding.policy.has_value(), "policy");
  refuse(decoding.patience.has_value(), "patience");
  refuse_text_options(decoding);
}

}  // namespace treadle
