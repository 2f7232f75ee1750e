#include "tasks/tokens/searching.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "treadle/values.h"

namespace treadle::tokens {
namespace {

Ids known_ids(const Vocabulary& vocabulary, const Tokens& tokens, std::string_view option) {
  Ids ids;
  for (const std::string& token : tokens) {
    const std::optional<int32_t> id = vocabulary.find(token);
    if (!id) fail<ArgumentError>("{}: {} is not in the vocabulary", option, json_quote(token));
    ids.push_back(*id);
  }
  return ids;
}

Ids end_ids(const Vocabulary& vocabulary, const std::optional<Sequence>& given) {
  if (!given) return {vocabulary.end_id()};
  const Tokens* tokens = std::get_if<Tokens>(&*given);
  return tokens ? known_ids(vocabulary, *tokens, "end_token") : std::get<Ids>(*given);
}

// What CTranslate2 refuses, though the search could take it.
void check_own_rules(const Options& options) {
  if (options.max_length < 1) fail<ArgumentError>("the maximum length must be at least 1");
  if (options.min_length > options.max_length) {
    fail<ArgumentError>("the minimum length, {}, is above the maximum, {}", options.min_length,
                        options.max_length);
  }
  if (options.sampling_topp <= 0) fail<ArgumentError>("sampling_topp must be above 0");
  if (options.beam_size == 1 && options.sampling_topk == 1 && !options.return_alternatives &&
      options.num_hypotheses > std::max(1L, std::lround(options.patience))) {
    fail<ArgumentError>("num_hypotheses must be 1 without beams, sampling or alternatives, not {}",
                        options.num_hypotheses);
  }
}

void add_bans(const TokenModel& model, const Options& options, SearchOptions& search) {
  const Vocabulary& vocabulary = model.vocabulary();
  // An unknown token that was appended to the vocabulary may have no logit.
  const auto has_logit = [&](int32_t id) { return id < model.model().spec.vocabulary_size; };
  if (options.disable_unk && has_logit(vocabulary.unknown_id())) {
    search.suppress_tokens.push_back(vocabulary.unknown_id());
  }
  for (const Tokens& sequence : options.suppress_sequences) {
    Ids ids = known_ids(vocabulary, sequence, "suppress_sequences");
    if (!ids.empty() && std::ranges::all_of(ids, has_logit)) {
      search.bad_words.push_back(std::move(ids));
    }
  }
}

void add_hypothesis(const TokenModel& model, const Options& options, const SearchOptions& search,
                    const Outcome& outcome, Hypotheses& hypotheses) {
  const Ids& ids = hypotheses.ids.emplace_back(outcome.tokens);
  hypotheses.tokens.push_back(tokens_of(model.vocabulary(), ids));
  if (options.return_scores) hypotheses.scores.push_back(outcome.score);
  if (options.return_logits_vocab) {
    const Tensor& logits = outcome.token_logits;
    hypotheses.logits.push_back(logits.defined() ? to_device(logits, model.model().device)
                                                 : Tensor::empty({0, 0}));
  }
  if (!search.return_attention) return;
  auto& rows = hypotheses.attention.emplace_back();
  for (int64_t row = 0; row < std::ssize(ids); ++row) {
    const float* first = outcome.attention.data<float>() + row * outcome.attention.stride(0);
    rows.emplace_back(first, first + outcome.attention.size(1));
  }
}

}  // namespace

SearchOptions search_options(const TokenModel& model, const Options& options) {
  check_own_rules(options);
  SearchOptions search;
  search.policy = SearchPolicy::ctranslate2;
  search.beam_size = options.beam_size;
  search.patience = options.patience;
  search.num_hypotheses = options.num_hypotheses;
  search.sampling = {.temperature = options.sampling_topk == 1 ? 0 : options.sampling_temperature,
                     .top_k = options.sampling_topk,
                     .top_p = options.sampling_topp};
  search.max_new_tokens = options.max_length;
  search.min_new_tokens = options.min_length;
  search.length_penalty = options.length_penalty;
  search.coverage_penalty = options.coverage_penalty;
  search.repetition_penalty = options.repetition_penalty;
  search.no_repeat_ngram_size = options.no_repeat_ngram_size;
  search.end_tokens = end_ids(model.vocabulary(), options.end_token);
  search.prefix_bias = std::max(options.prefix_bias_beta, 0.0F);
  search.alternatives = options.return_alternatives;
  if (search.alternatives) search.min_alternative_prob = options.min_alternative_expansion_prob;
  search.return_end_token = options.return_end_token;
  search.return_logits = options.return_logits_vocab;
  search.return_attention = options.return_attention || options.replace_unknowns;
  search.attention_heads = model.stored.attention_heads;
  add_bans(model, options, search);
  check_options(search, model.model().spec.vocabulary_size);
  return search;
}

Request request_for(const TokenModel& model, const Options& options, SearchOptions search,
                    size_t index) {
  Request request{.search = std::move(search)};
  // Far apart, so that no two inputs share a seed through their hypotheses' numbers.
  constexpr uint64_t seed_stride = 0x9E3779B97F4A7C15;
  if (options.seed) request.search.seed = *options.seed + options.number_of(index) * seed_stride;
  if (!options.callback) return request;
  request.on_token = [&model, &options, index](TokenEvent event) {
    event.input = index;
    event.text = model.vocabulary().token(event.token_id);
    return options.callback(event);
  };
  return request;
}

Hypotheses hypotheses_of(const TokenModel& model, const Options& options,
                         const SearchOptions& search, const Outcome& outcome) {
  Hypotheses hypotheses;
  add_hypothesis(model, options, search, outcome, hypotheses);
  for (const Outcome& other : outcome.others) {
    add_hypothesis(model, options, search, other, hypotheses);
  }
  return hypotheses;
}

void report_ending(const TokenModel& model, const Options& options, const Outcome& outcome,
                   size_t index) {
  if (options.warns && outcome.finish_reason == FinishReason::length &&
      std::ssize(outcome.tokens) < options.max_length) {
    warn("the output for input {} was cut short, since the model has only {} positions",
         options.number_of(index), model.model().spec.max_positions);
  }
}

bool truncate(Ids& ids, int64_t limit, int32_t end_id) {
  if (limit == 0 || std::ssize(ids) <= limit) return false;
  const bool end_is_last_but_one = limit >= 2 && ids[ids.size() - 2] == end_id;
  const int64_t kept_end = ids.back() == end_id ? 1 : end_is_last_but_one ? 2 : 0;
  ids.erase(ids.begin() + (limit - kept_end), ids.end() - kept_end);
  return true;
}

void report_truncation(const Options& options, std::string_view what, size_t index) {
  if (!options.warns) return;
  warn("the {} of input {} was cut to max_input_length, {} tokens", what, options.number_of(index),
       options.max_input_length);
}

Request scoring_request(Ids ids, int offset) {
  Request request{.prompt = std::move(ids), .score_from = int64_t{1} + offset};
  request.search.policy = SearchPolicy::ctranslate2;
  request.search.max_new_tokens = 0;
  return request;
}

}  // namespace treadle::tokens
