#include "token_conversions.h"

#include <nanobind/stl/variant.h>

#include "arrays.h"
#include "conversions.h"
#include "dict_keys.h"

namespace treadle::python {
namespace {

using tokens::Tokens;

// Null if there is none.
nb::handle borrowed(const nb::dict& values, const char* key) {
  return PyDict_GetItemString(values.ptr(), key);
}

void read_search(const nb::dict& values, tokens::Options& options) {
  options.min_length = 0;
  read(values, "beam_size", options.beam_size);
  read(values, "patience", options.patience);
  read(values, "num_hypotheses", options.num_hypotheses);
  read(values, "length_penalty", options.length_penalty);
  read(values, "coverage_penalty", options.coverage_penalty);
  read(values, "repetition_penalty", options.repetition_penalty);
  read(values, "no_repeat_ngram_size", options.no_repeat_ngram_size);
  read(values, "prefix_bias_beta", options.prefix_bias_beta);
  read(values, "max_length", options.max_length);
  read(values, "max_decoding_length", options.max_length);
  read(values, "min_length", options.min_length);
  read(values, "min_decoding_length", options.min_length);
  read(values, "sampling_topk", options.sampling_topk);
  read(values, "sampling_topp", options.sampling_topp);
  read(values, "sampling_temperature", options.sampling_temperature);
  read(values, "seed", options.seed);
  read(values, "disable_unk", options.disable_unk);
  read(values, "suppress_sequences", options.suppress_sequences);
  read(values, "suppress_tokens", options.suppress_tokens);
  read(values, "suppress_blank", options.suppress_blank);
  read(values, "max_initial_timestamp_index", options.max_initial_timestamp_index);
  read(values, "end_token", options.end_token);
  read(values, "use_vmap", options.use_vmap);
  read(values, "return_alternatives", options.return_alternatives);
  read(values, "min_alternative_expansion_prob", options.min_alternative_expansion_prob);
}

void read_inputs_and_outputs(const nb::dict& values, tokens::Options& options) {
  read(values, "max_input_length", options.max_input_length);
  read(values, "offset", options.offset);
  read(values, "static_prompt", options.static_prompt);
  read(values, "cache_static_prompt", options.cache_static_prompt);
  read(values, "include_prompt_in_result", options.include_prompt_in_result);
  read(values, "return_end_token", options.return_end_token);
  read(values, "return_scores", options.return_scores);
  read(values, "with_scores", options.return_scores);
  read(values, "return_logits_vocab", options.return_logits_vocab);
  read(values, "return_attention", options.return_attention);
  read(values, "return_no_speech_prob", options.return_no_speech_prob);
  read(values, "replace_unknowns", options.replace_unknowns);
  read(values, "warns", options.warns);
}

nb::dict step_of(const TokenEvent& event, bool with_score, Tensor logits) {
  nb::dict step;
  step["step"] = event.step;
  step["batch_id"] = event.input;
  step["token_id"] = event.token_id;
  step["hypothesis_id"] = event.hypothesis;
  step["token"] = to_python(event.text);
  step["log_prob"] = with_score ? nb::cast(event.log_prob) : nb::none();
  step["logits"] = array_of(std::move(logits));
  step["is_last"] = event.is_last;
  return step;
}

std::function<Tokens(const std::string&)> tokenizer_of(nb::handle function) {
  if (!function.is_valid()) return {};
  return [function](const std::string& line) {
    const WithGil held;
    return nb::cast<Tokens>(call(function, nb::make_tuple(to_python(line))));
  };
}

}  // namespace

tokens::Options token_options(const nb::dict& values, const tokens::TokenModel& model) {
  tokens::Options options;
  read_search(values, options);
  read_inputs_and_outputs(values, options);
  const nb::handle callback = borrowed(values, "callback");
  if (!callback.is_valid()) return options;
  options.callback = [callback, with_score = options.return_scores,
                      device = model.model().device](const TokenEvent& event) {
    Tensor logits;
    if (!event.logits.empty()) {
      logits = to_device(Tensor::of(event.logits, {1, std::ssize(event.logits)}), device);
    }
    const WithGil held;
    const nb::dict step = step_of(event, with_score, std::move(logits));
    return nb::cast<bool>(call(callback, nb::make_tuple(step)));
  };
  return options;
}

tokens::LineFormat line_format(const nb::dict& values) {
  tokens::LineFormat format{tokenizer_of(borrowed(values, "source_tokenize_fn")),
                            tokenizer_of(borrowed(values, "target_tokenize_fn"))};
  read(values, "with_tokens_score", format.with_token_scores);
  const nb::handle detokenize = borrowed(values, "target_detokenize_fn");
  if (!detokenize.is_valid()) return format;
  format.detokenize = [detokenize](const Tokens& tokens) {
    const WithGil held;
    return nb::cast<std::string>(call(detokenize, nb::make_tuple(to_python(tokens))));
  };
  return format;
}

nb::object results_of(const std::vector<tokens::Hypotheses>& results) {
  nb::list list;
  for (const tokens::Hypotheses& result : results) {
    nb::dict fields;
    fields["ids"] = result.ids;
    fields["tokens"] = to_python(result.tokens);
    fields["scores"] = result.scores;
    fields["attention"] = result.attention;
    fields["logits"] = result.logits;
    fields["no_speech"] = result.no_speech_prob;
    list.append(fields);
  }
  return list;
}

nb::object results_of(const std::vector<tokens::TokenScores>& results) {
  nb::list list;
  for (const auto& [tokens, log_probs] : results) {
    list.append(nb::make_tuple(to_python(tokens), log_probs));
  }
  return list;
}

}  // namespace treadle::python
