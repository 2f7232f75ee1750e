#include "tasks/translation/translation.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/errors.h"
#include "core/log.h"
#include "models/ctranslate2/stored_model.h"
#include "tasks/prompts.h"
#include "tasks/results.h"
#include "tasks/translation/joined_results.h"
#include "tasks/translation/task_marks.h"
#include "text/unicode.h"

namespace treadle {
namespace {

using Tokens = std::vector<int32_t>;

Tokens mapped_candidates(const ctranslate2::StoredModel& stored, const Request& request) {
  std::vector<std::string> source;
  for (const int32_t id : request.source) {
    source.emplace_back(stored.source_vocabularies.front().token(id));
  }
  Tokens candidates = stored.vocabulary_map->candidates(source);
  for (const Tokens* more : {&request.prefix, &request.search.end_tokens}) {
    candidates.insert(candidates.end(), more->begin(), more->end());
  }
  std::erase_if(candidates, [&](int32_t id) { return id >= stored.spec.vocabulary_size; });
  return candidates;
}

}  // namespace

TranslationModel::TranslationModel(const std::string& name, const ModelOptions& options)
    : Runtime(name, options, Task::translate),
      start(generation.start_token.value_or(-1)),
      multilingual(model.spec.family == "marian" && marian_targets(tokenizer).size() > 1) {
  if (start < 0 || start >= model.spec.vocabulary_size) {
    generation.json["decoder_start_token_id"].reject("must be one of the model's tokens");
  }
}

// A sentence, or as much of a text as the model takes at once.
struct Translation::Part {
  size_t input = 0;
  size_t number = 0;  // among the input's parts
  Source source;
};

Translation::Translation(TranslationModel& model, const DecodingOptions& decoding,
                         const TranslationOptions& options)
    : model_(model),
      decoding_(decoding),
      options_(options),
      stop_(decoding.stop),
      encoder_(model, options),
      common_{.prompt = {encoder_.marks().start_token(model.start)},
              .search = model.search_options(decoding)} {
  if (!decoding.static_prompt.empty()) {
    fail<ArgumentError>("static_prompt doesn't apply to translation; use prompt");
  }
  refuse_generator_options(decoding, "translation");
  if (options.use_vocabulary_map && !(model.stored && model.stored->vocabulary_map)) {
    fail<ArgumentError>("use_vocabulary_map needs a CTranslate2 model with a vmap.txt");
  }
  if (options.use_vocabulary_map && !decoding.allowed_tokens.empty()) {
    fail<ArgumentError>("use_vocabulary_map and allowed_tokens don't combine");
  }
  if (options.replace_unknowns) replacer_.emplace(model);
  SearchOptions& search = common_.search;
  encoder_.marks().force_language(search);
  search.prefix_bias = options.prefix_bias;
  search.coverage_penalty = options.coverage_penalty;
  search.return_attention = options.return_attention || options.replace_unknowns;
  check_options(search, model.model.spec.vocabulary_size);
  stop_.apply_to(common_, model, {});
}

void Translation::check_count(size_t texts) const {
  const size_t prefixes = options_.target_prefixes.size();
  if (prefixes == 0 || prefixes == texts) return;
  fail<ArgumentError>("there are {} texts but {} target prefixes", texts, prefixes);
}

// A callback gets each text's tokens in order, so then a round takes one part of each.
std::vector<Result> Translation::translate(const std::vector<std::string>& texts, size_t first,
                                           const Monitor& monitor) const {
  check_texts(texts);
  warn_if_untagged(texts, first);
  std::vector<Part> parts = parts_of(texts, first);
  const Monitor counting = counting_inputs(monitor, texts.size());
  const size_t total = parts.size();
  std::vector<std::vector<Result>> translated(texts.size());
  for (size_t round = 0; !parts.empty(); ++round) {
    const auto in_round = [&](const Part& part) {
      return !decoding_.on_token || part.number == round;
    };
    std::vector<Request> requests;
    for (const Part& part : parts) {
      if (in_round(part)) requests.push_back(request_for(part));
    }
    std::vector<Outcome> outcomes =
        model_.scheduler.run(std::move(requests), as_share(counting, total - parts.size(), total));
    auto outcome = outcomes.begin();
    for (const Part& part : parts) {
      if (!in_round(part)) continue;
      translated[part.input - first].push_back(result_for(part, std::move(*outcome++)));
    }
    std::erase_if(parts, [&](const Part& part) {
      const Result& latest = translated[part.input - first].back();
      return in_round(part) || latest.finish_reason == FinishReason::cancelled ||
             stop_.find_in(latest.text) != std::string::npos;
    });
  }
  std::vector<Result> results;
  for (std::vector<Result>& own : translated) {
    const Result& result = results.emplace_back(joined(std::exchange(own, {}), stop_));
    if (result.finish_reason != FinishReason::length) continue;
    warn("input {}: the output was cut short at the length limit, with {} tokens",
         first + results.size(), result.token_ids.size());
  }
  return results;
}

// A prefix may reach over several sentences, so its text stays whole.
std::vector<Translation::Part> Translation::parts_of(const std::vector<std::string>& texts,
                                                     size_t first) const {
  const std::vector<std::string>& prefixes = options_.target_prefixes;
  std::vector<Part> parts;
  for (size_t input = first; input < first + texts.size(); ++input) {
    const bool has_prefix = input < prefixes.size() && !is_blank(prefixes[input]);
    size_t number = 0;
    for (Source& source : encoder_.parts(texts[input - first], input, has_prefix)) {
      if (!source.tokens.empty()) parts.push_back({input, number++, std::move(source)});
    }
  }
  return parts;
}

std::vector<int32_t> Translation::prefix_for(size_t input) const {
  Tokens prefix;
  if (const auto& texts = options_.target_prefixes;
      input < texts.size() && !is_blank(texts[input])) {
    check_utf8(texts[input], fmt::format("the target prefix of input {}", input + 1));
    prefix = model_.tokenizer.encode(texts[input], {.add_special_tokens = false, .target = true});
  }
  const SearchOptions& search = common_.search;
  if (search.forced_first_token && (!prefix.empty() || search.alternatives)) {
    prefix.insert(prefix.begin(), *search.forced_first_token);
  }
  return prefix;
}

Request Translation::request_for(const Part& part) const {
  Request request = common_;
  request.source = part.source.tokens;
  if (part.number == 0) {
    request.prefix = prefix_for(part.input);
  } else if (request.search.alternatives) {
    request.search.alternatives = false;
    request.search.num_hypotheses = 1;
  }
  if (options_.use_vocabulary_map) {
    request.search.allowed_tokens = mapped_candidates(*model_.stored, request);
  }
  report_tokens(request, decoding_.on_token, model_.tokenizer, {}, part.input);
  return request;
}

Result Translation::result_for(const Part& part, Outcome outcome) const {
  Result best = result_of(std::move(outcome), model_.tokenizer, {}, StopStrings({}));
  const auto complete = [&](Result& result) {
    if (replacer_) replacer_->apply_to(result, part.source);
    if (!options_.return_attention) result.attention = {};
    if (result.attention.defined()) result.source_ids = part.source.tokens;
  };
  complete(best);
  std::ranges::for_each(best.others, complete);
  return best;
}

// A multilingual Marian that isn't told its target picks one itself.
void Translation::warn_if_untagged(const std::vector<std::string>& texts, size_t first) const {
  if (!model_.multilingual || !options_.target_language.empty() || !options_.prompt.empty()) return;
  const auto untagged = std::ranges::find_if(
      texts, [](const std::string& text) { return !is_blank(text) && marian_tag(text).empty(); });
  if (untagged == texts.end()) return;
  warn("input {} has no target language, and this model has several",
       first + (untagged - texts.begin()) + 1);
}

std::vector<Score> score_translations(TranslationModel& model,
                                      const std::vector<std::string>& sources,
                                      const std::vector<std::string>& targets, size_t first,
                                      const TranslationOptions& options, const Monitor& monitor) {
  if (sources.size() != targets.size()) {
    fail<ArgumentError>("there are {} sources but {} targets", sources.size(), targets.size());
  }
  if (!options.target_prefixes.empty() || options.prefix_bias != 0 ||
      options.coverage_penalty != 0 || options.use_vocabulary_map || options.replace_unknowns ||
      options.return_attention) {
    fail<ArgumentError>("of the translation options, scoring takes the languages and the prompt");
  }
  const SourceEncoder encoder(model, options);
  check_texts(sources);
  check_texts(targets);
  const int64_t capacity = model.model.spec.max_positions;
  std::vector<Score> scores(sources.size());
  std::vector<Request> requests;
  for (size_t index = 0; index < sources.size(); ++index) {
    Tokens source = encoder.whole(sources[index]).tokens;
    Tokens target =
        encoder.marks().target(model.tokenizer.encode(targets[index], {.target = true}));
    if (std::ssize(source) > capacity || std::ssize(target) >= capacity) {
      warn("input {} is longer than the {} tokens that the model takes; only its start is scored",
           first + index + 1, capacity);
      source.resize(std::min(std::ssize(source), capacity));
      target.resize(std::min(std::ssize(target), capacity - 1));
    }
    scores[index].token_ids = target;
    target.insert(target.begin(), encoder.marks().start_token(model.start));
    requests.push_back({.source = std::move(source), .prompt = std::move(target), .score_from = 1});
  }
  std::vector<Outcome> outcomes = read_prompts(model.scheduler, std::move(requests), monitor);
  for (size_t index = 0; index < scores.size(); ++index) {
    scores[index].log_probs = std::move(outcomes[index].prompt_log_probs);
  }
  return scores;
}

}  // namespace treadle
