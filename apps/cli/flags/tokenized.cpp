// ct2-translator's flags.

#include <array>

#include "flags/values.h"
#include "tokenized.h"
#include "tokenized_settings.h"

namespace treadle::cli {
namespace {

using Settings = TokenizedSettings;
using tokens::Options;

int read_count(const std::string& text) {
  return integer_from(0)(text);
}

int read_positive_count(const std::string& text) {
  return integer_from(1)(text);
}

int read_count_or_minus_one(const std::string& text) {
  return integer_from(-1)(text);
}

bool read_switch(const std::string& /*text*/) {
  return true;
}

std::string read_task_name(const std::string& text) {
  return read_choice(text, {"translate", "score"});
}

std::string read_batch_type(const std::string& text) {
  return read_choice(text, {"examples", "tokens"});
}

std::string read_type(const std::string& text) {
  tokens::check_compute_type(text);
  return text;
}

// More devices would only be faster.
int read_first_index(const std::string& text) {
  return read_token_ids(read_name(text)).at(0);
}

std::optional<tokens::Sequence> read_end_token(const std::string& text) {
  if (text.empty()) return std::nullopt;
  return tokens::Tokens{text};
}

template <auto field, auto read>
void setting(Settings& settings, const std::string& text) {
  settings.*field = read(text);
}

template <auto field, auto read>
void option(Settings& settings, const std::string& text) {
  settings.options.*field = read(text);
}

// For a flag that changes nothing here.
template <auto read>
void check(Settings& /*settings*/, const std::string& text) {
  read(text);
}

void ask_for_token_scores(Settings& settings, const std::string& /*text*/) {
  settings.format.with_token_scores = true;
}

void add_suppressed(Settings& settings, const std::string& text) {
  for (const std::string& sequence : tokens::split_at(text, ",")) {
    settings.options.suppress_sequences.push_back(tokens::split_at(sequence, " "));
  }
}

constexpr const char* no_effect = "No effect: batches and threads are managed for you";

constexpr auto common_flags = std::to_array<TokenizedFlag>({
    {"--tokenized", nullptr, "Lines are tokens between spaces; any flag below implies it",
     check<read_switch>},
    {"--task", "TASK", "translate or score", setting<&Settings::task, read_task_name>},
    {"--src", "FILE", "The sources; stdin if absent", setting<&Settings::source, read_name>},
    {"--tgt", "FILE", "The targets to score, or a prefix for each translation",
     setting<&Settings::target, read_name>},
    {"--out", "FILE", "Write here, not to stdout", setting<&Settings::output, read_name>},
    {"--max_input_length", "N", "Cut inputs to this many tokens (1024); 0 is no limit",
     option<&Options::max_input_length, read_count>},
    {"--with_tokens_score", nullptr, "When scoring, add each token's log-probability",
     ask_for_token_scores},
    {"--log_throughput", nullptr, "Print the tokens per second on stderr",
     setting<&Settings::logs_throughput, read_switch>},
    {"--device_index", "N,...", "The GPU; of several, the first is used",
     setting<&Settings::device_index, read_first_index>},
    {"--compute_type", "TYPE", "By default, the type that the model was saved in",
     setting<&Settings::compute_type, read_type>},
    {"--cpu_compute_type", "TYPE", "Replaces it on the CPU",
     setting<&Settings::cpu_compute_type, read_type>},
    {"--cuda_compute_type", "TYPE", "Replaces it on a GPU",
     setting<&Settings::gpu_compute_type, read_type>},
    {"--intra_threads", "N", "Threads for each worker; 0 (default) takes every core",
     setting<&Settings::intra_threads, read_count>},
    {"--inter_threads", "N", "Workers (1), whose threads all run one batch",
     setting<&Settings::inter_threads, read_positive_count>},
    {"--batch_size", "N", no_effect, check<read_count>},
    {"--read_batch_size", "N", no_effect, check<read_count>},
    {"--batch_type", "TYPE", no_effect, check<read_batch_type>},
    {"--max_queued_batches", "N", no_effect, check<read_count_or_minus_one>},
    {"--cpu_core_offset", "N", no_effect, check<read_count_or_minus_one>},
});

constexpr auto search_flags = std::to_array<TokenizedFlag>({
    {"--beam_size", "N", "Hypotheses that beam search keeps (2)",
     option<&Options::beam_size, read_positive_count>},
    {"--n_best", "N", "Lines for each source (1)",
     option<&Options::num_hypotheses, read_positive_count>},
    {"--with_score", nullptr, "Begin each line with its score and |||",
     option<&Options::return_scores, read_switch>},
    {"--length_penalty", "X", "A score is divided by the length to this power (1)",
     option<&Options::length_penalty, read_number>},
    {"--coverage_penalty", "X", "Penalizes source tokens that get little attention (0)",
     option<&Options::coverage_penalty, read_number>},
    {"--repetition_penalty", "X", "Above 1, tokens that have appeared are less likely",
     option<&Options::repetition_penalty, read_positive>},
    {"--no_repeat_ngram_size", "N", "Let no run of N tokens appear twice",
     option<&Options::no_repeat_ngram_size, read_count>},
    {"--disable_unk", nullptr, "Never generate the unknown token",
     option<&Options::disable_unk, read_switch>},
    {"--suppress_sequences", "A B,...", "Never generate these runs of tokens", add_suppressed},
    {"--end_token", "TOKEN", "End at this token, not the model's",
     option<&Options::end_token, read_end_token>},
    {"--prefix_bias_beta", "P", "Above 0, prefixes are favoured so much, not forced",
     option<&Options::prefix_bias_beta, read_number>},
    {"--max_decoding_length", "N", "The most tokens in an output (256)",
     option<&Options::max_length, read_positive_count>},
    {"--min_decoding_length", "N", "The fewest (1)", option<&Options::min_length, read_count>},
    {"--sampling_topk", "N", "Sample from the N likeliest tokens (1); 0 is all",
     option<&Options::sampling_topk, read_count>},
    {"--sampling_topp", "P", "And from the fewest that hold this probability (1)",
     option<&Options::sampling_topp, read_probability>},
    {"--sampling_temperature", "T", "At this temperature (1)",
     option<&Options::sampling_temperature, read_non_negative>},
    {"--use_vmap", nullptr, "Choose among the tokens that the model's vmap.txt lists",
     option<&Options::use_vmap, read_switch>},
    {"--replace_unknowns", nullptr, "Print the most attended source token for an unknown one",
     option<&Options::replace_unknowns, read_switch>},
});

}  // namespace

std::span<const TokenizedFlag> tokenized_common_flags() {
  return common_flags;
}

std::span<const TokenizedFlag> tokenized_search_flags() {
  return search_flags;
}

}  // namespace treadle::cli
