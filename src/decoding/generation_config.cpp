#include "decoding/generation_config.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"

namespace treadle {
namespace {

using Keys = std::initializer_list<std::string_view>;

// No context ends a recurrent model's output, and greedy search may never reach the end token.
constexpr int recurrent_new_tokens = 2048;

// Keys that are read here, or that don't concern which tokens come out.
const Keys known_keys{"_commit_hash",
                      "_from_model_config",
                      "bad_words_ids",
                      "begin_suppress_tokens",
                      "bos_token_id",
                      "cache_implementation",
                      "decoder_start_token_id",
                      "do_sample",
                      "early_stopping",
                      "eos_token_id",
                      "forced_bos_token_id",
                      "forced_eos_token_id",
                      "length_penalty",
                      "max_length",
                      "max_new_tokens",
                      "min_length",
                      "min_new_tokens",
                      "no_repeat_ngram_size",
                      "num_beams",
                      "output_attentions",
                      "output_hidden_states",
                      "output_logits",
                      "output_scores",
                      "pad_token_id",
                      "renormalize_logits",
                      "repetition_penalty",
                      "return_dict_in_generate",
                      "suppress_tokens",
                      "temperature",
                      "top_k",
                      "top_p",
                      "transformers_version",
                      "use_cache"};

// Keys that the Transcriber reads, or replaces with options of its own.
const Keys speech_keys{"alignment_heads",
                       "forced_decoder_ids",
                       "is_multilingual",
                       "lang_to_id",
                       "language",
                       "max_initial_timestamp_index",
                       "no_timestamps_token_id",
                       "prev_sot_token_id",
                       "return_timestamps",
                       "task",
                       "task_to_id"};

// Decoding keys of Transformers that aren't honoured, by the value at which they do nothing.
const Keys idle_at_zero{"diversity_penalty",
                        "encoder_no_repeat_ngram_size",
                        "epsilon_cutoff",
                        "eta_cutoff",
                        "exponential_decay_length_penalty",
                        "forced_decoder_ids",
                        "force_words_ids",
                        "min_p",
                        "penalty_alpha",
                        "remove_invalid_values",
                        "sequence_bias"};
const Keys idle_at_one{"encoder_repetition_penalty", "guidance_scale", "num_beam_groups",
                       "num_return_sequences", "typical_p"};

bool among(Keys keys, std::string_view key) {
  return std::ranges::find(keys, key) != keys.end();
}

// A model's own config holds much else, so there only Transformers' decoding keys count.
void warn_about_other_keys(const Json& json, bool is_model_config, Task task) {
  json.for_each_member([&](const std::string& key, const Json& value) {
    if (among(known_keys, key) || (task == Task::transcribe && among(speech_keys, key))) return;
    if (is_model_config && !among(idle_at_zero, key) && !among(idle_at_one, key)) return;
    const double idle = among(idle_at_one, key) ? 1 : 0;
    if (value.is_null() || (value.is_bool() && !value.as<bool>()) ||
        (value.is_number() && value.as<double>() == idle)) {
      return;
    }
    warn("{}: the decoding key {} is not supported, and is ignored", json.origin(),
         json_quote(key));
  });
}

template <class T>
std::optional<T> optional_value(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.as<T>());
}

// One id, or a list. Ids beyond the vocabulary can never come out, so they are dropped.
std::vector<int32_t> token_list(const Json& value, int64_t vocabulary_size) {
  auto tokens = value.is_number() ? std::vector{value.as<int32_t>()} : value.as_vector<int32_t>();
  std::erase_if(tokens, [&](int32_t token) { return token >= vocabulary_size; });
  return tokens;
}

EarlyStopping early_stopping(const Json& value) {
  if (value.is_string() && value.as<std::string>() == "never") return EarlyStopping::never;
  return value.value_or(false) ? EarlyStopping::eager : EarlyStopping::heuristic;
}

void read_search(const Json& json, SearchOptions& options) {
  const bool samples = json["do_sample"].value_or(false);
  options.sampling = {.temperature = samples ? json["temperature"].value_or(1.0F) : 0,
                      .top_k = std::max(json["top_k"].value_or(samples ? 50 : 0), 0),
                      .top_p = json["top_p"].value_or(1.0F)};
  options.beam_size = json["num_beams"].value_or(1);
  if (options.sampling.temperature > 0 && options.beam_size > 1) {
    warn("{}: sampling with beams is not supported; \"num_beams\" is ignored", json.origin());
    options.beam_size = 1;
  }
  options.max_new_tokens = optional_value<int32_t>(json["max_new_tokens"]);
  options.min_new_tokens = optional_value<int32_t>(json["min_new_tokens"]);
  options.max_length = optional_value<int32_t>(json["max_length"]);
  options.min_length = json["min_length"].value_or(0);
  options.length_penalty = json["length_penalty"].value_or(1.0F);
  options.early_stopping = early_stopping(json["early_stopping"]);
  options.renormalize = json["renormalize_logits"].value_or(false);
  options.repetition_penalty = json["repetition_penalty"].value_or(1.0F);
  options.no_repeat_ngram_size = json["no_repeat_ngram_size"].value_or(0);
}

void read_tokens(const Json& json, int64_t vocabulary_size, SearchOptions& options) {
  options.suppress_tokens = token_list(json["suppress_tokens"], vocabulary_size);
  options.begin_suppress_tokens = token_list(json["begin_suppress_tokens"], vocabulary_size);
  for (const Json& word : json["bad_words_ids"].elements()) {
    std::vector<int32_t> tokens = word.as_vector<int32_t>();
    const bool is_end = tokens.size() == 1 && std::ranges::count(options.end_tokens, tokens[0]) > 0;
    if (!tokens.empty() && !is_end) options.bad_words.push_back(std::move(tokens));
  }
  options.forced_first_token = optional_value<int32_t>(json["forced_bos_token_id"]);
  const std::vector<int32_t> last = token_list(json["forced_eos_token_id"], vocabulary_size);
  if (!last.empty()) options.forced_last_token = std::ranges::min(last);
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder, const Json& config,
                                        const ModelSpec& spec) {
  const Json own = Json::read_if_present(folder / "generation_config.json");
  GenerationConfig result{.json = own.is_null() ? config : own};
  const Json& json = result.json;
  const auto in_either = [&](std::string_view key) {
    return json[key].is_null() ? config[key] : json[key];
  };
  SearchOptions& options = result.defaults;
  options.end_tokens = token_list(in_either("eos_token_id"), spec.vocabulary_size);
  read_search(json, options);
  read_tokens(json, spec.vocabulary_size, options);
  // Old versions of Transformers wrote their own default into every model's config.
  if (own.is_null() && options.max_length == 20) options.max_length.reset();
  if (spec.recurrent && !options.max_length && !options.max_new_tokens) {
    options.max_new_tokens = recurrent_new_tokens;
  }

  if (spec.encoder_layers > 0) {
    result.start_token = optional_value<int32_t>(in_either("decoder_start_token_id"));
  }
  if (!result.start_token) result.start_token = optional_value<int32_t>(in_either("bos_token_id"));
  try {
    check_options(options, spec.vocabulary_size);
  } catch (const ArgumentError& error) {
    fail<FormatError>("{}: {}", json.origin(), error.what());
  }
  warn_about_other_keys(json, own.is_null(), spec.task);
  return result;
}

}  // namespace treadle
