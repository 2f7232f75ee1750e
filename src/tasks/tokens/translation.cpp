#include "tasks/tokens/translation.h"

#include <algorithm>
#include <iterator>

#include "core/errors.h"
#include "core/log.h"
#include "core/thread_pool.h"

namespace treadle::tokens {
namespace {

using ctranslate2::Factors;
using ctranslate2::StoredModel;

constexpr std::string_view factor_separator = "\uFFE8";
// Sources with several factors are encoded before they are submitted, so many at a time.
constexpr size_t factored_sources = 64;

struct Source {
  Tokens words;  // the first factor of each token
  Factors ids;   // with the special tokens that the model adds
};

std::vector<Tokens> split_factors(const Tokens& tokens, size_t count, size_t number) {
  if (count == 1) return {tokens};
  std::vector<Tokens> factors(count);
  for (const std::string& token : tokens) {
    Tokens parts = split_at(token, factor_separator);
    if (parts.size() != count) {
      fail<ArgumentError>("the token {} of input {} has {} factors, but the model takes {}",
                          json_quote(token), number, parts.size(), count);
    }
    for (size_t factor = 0; factor < count; ++factor) {
      factors[factor].push_back(std::move(parts[factor]));
    }
  }
  return factors;
}

Source source_of(const StoredModel& stored, const Tokens& tokens, const Options& options,
                 size_t index) {
  std::vector<Tokens> factors =
      split_factors(tokens, stored.source_vocabularies.size(), options.number_of(index));
  Source source;
  bool is_cut = false;
  for (size_t factor = 0; factor < factors.size(); ++factor) {
    const Vocabulary& vocabulary = stored.source_vocabularies[factor];
    Ids& ids = source.ids.emplace_back(ids_of(vocabulary, factors[factor]));
    if (stored.add_source_begin) ids.insert(ids.begin(), vocabulary.begin_id());
    if (stored.add_source_end) ids.push_back(vocabulary.end_id());
    is_cut = truncate(ids, options.max_input_length, vocabulary.end_id());
  }
  if (is_cut) report_truncation(options, "source", index);
  source.words = std::move(factors.front());
  return source;
}

// From the decoder's start token on, which a model may leave to the caller.
Ids decoder_ids(const StoredModel& stored, const Tokens& target) {
  Ids ids = ids_of(stored.vocabulary, target);
  if (const auto& start = stored.decoder_start_token) {
    ids.insert(ids.begin(), stored.vocabulary.id(*start));
  }
  return ids;
}

// Whether there is nothing but special tokens, and a language's code after the end token.
bool has_no_words(std::span<const std::string> source, const ctranslate2::SpecialTokens& special) {
  if (!source.empty() && source.front() == special.begin) source = source.subspan(1);
  return source.empty() || (source.size() == 1 && source[0] == special.end) ||
         (source.size() == 2 && source[0] == special.end && source[1] != special.end);
}

// An empty source translates to its prefix.
Hypotheses without_search(const TokenModel& model, const Options& options, size_t source_length,
                          const Ids& target) {
  Ids ids(target.begin() + (target.empty() ? 0 : 1), target.end());
  ids.resize(std::min<size_t>(ids.size(), options.max_length));
  const auto count = static_cast<size_t>(options.num_hypotheses);
  Hypotheses hypotheses;
  hypotheses.ids.assign(count, ids);
  hypotheses.tokens.assign(count, tokens_of(model.vocabulary(), ids));
  if (options.return_scores) hypotheses.scores.assign(count, 0);
  if (options.return_attention) {
    hypotheses.attention.assign(count, std::vector(ids.size(), std::vector<float>(source_length)));
  }
  return hypotheses;
}

// Each source may use the candidates of all.
Ids allowed_by_map(const ctranslate2::VocabularyMap& map, std::span<const Source> sources,
                   std::span<const Request> requests, int64_t vocabulary_size) {
  std::vector<bool> is_allowed(vocabulary_size);
  const auto allow = [&](const Ids& ids) {
    for (const int32_t id : ids) {
      if (id < vocabulary_size) is_allowed[id] = true;
    }
  };
  for (const Source& source : sources) allow(map.candidates(source.words));
  for (const Request& request : requests) {
    allow(request.prompt);
    allow(request.prefix);
  }
  Ids allowed;
  for (int32_t id = 0; id < vocabulary_size; ++id) {
    if (is_allowed[id]) allowed.push_back(id);
  }
  return allowed;
}

std::vector<Outcome> run_on(TokenModel& model, std::span<const Source> sources,
                            std::vector<Request> requests, const Monitor& monitor) {
  if (model.stored.source_vocabularies.size() == 1) {
    for (size_t index = 0; index < sources.size(); ++index) {
      requests[index].source = sources[index].ids.front();
    }
    return model.run(std::move(requests), monitor);
  }
  refuse_recording();
  const ThreadLimit limit(model.threads);
  const auto scope = model.model().use_stream();
  std::vector<Outcome> outcomes;
  while (outcomes.size() < sources.size()) {
    const size_t first = outcomes.size();
    std::vector<Factors> factors;
    for (const Source& source :
         sources.subspan(first, std::min(factored_sources, sources.size() - first))) {
      factors.push_back(source.ids);
    }
    std::vector<Request> some;
    for (Memory& memory : model.loaded.remember(factors)) {
      some.push_back(std::move(requests[first + some.size()]));
      some.back().memory = std::move(memory);
    }
    std::ranges::move(model.run(std::move(some), monitor), std::back_inserter(outcomes));
  }
  return outcomes;
}

// Leaves a column for each token that the caller gave.
void fit_attention(const StoredModel& stored, const Source& source, Hypotheses& hypotheses) {
  for (auto& rows : hypotheses.attention) {
    for (std::vector<float>& row : rows) {
      if (stored.add_source_end) row.pop_back();
      if (stored.add_source_begin && !row.empty()) row.erase(row.begin());
      row.resize(source.words.size());
    }
  }
}

void replace_unknowns(const Vocabulary& vocabulary, const Source& source, Hypotheses& hypotheses) {
  for (size_t rank = 0; rank < hypotheses.ids.size(); ++rank) {
    for (size_t place = 0; place < hypotheses.ids[rank].size(); ++place) {
      if (hypotheses.ids[rank][place] != vocabulary.unknown_id()) continue;
      const std::vector<float>& row = hypotheses.attention[rank][place];
      hypotheses.tokens[rank][place] = source.words[std::ranges::max_element(row) - row.begin()];
    }
  }
}

void require_pairs(std::span<const Tokens> sources, std::span<const Tokens> targets) {
  if (sources.size() == targets.size()) return;
  fail<ArgumentError>("there are {} sources, but {} targets", sources.size(), targets.size());
}

}  // namespace

std::vector<Hypotheses> translate(TokenModel& model, std::span<const Tokens> sources,
                                  std::span<const Tokens> prefixes, const Options& options,
                                  const Monitor& monitor) {
  if (!prefixes.empty()) require_pairs(sources, prefixes);
  const StoredModel& stored = model.stored;
  const SearchOptions search = search_options(model, options);
  std::vector<Hypotheses> results(sources.size());
  std::vector<size_t> places;
  std::vector<Source> searched;
  std::vector<Request> requests;
  for (size_t index = 0; index < sources.size(); ++index) {
    const Ids target = decoder_ids(stored, prefixes.empty() ? Tokens() : prefixes[index]);
    if (has_no_words(sources[index], stored.special_tokens)) {
      results[index] = without_search(model, options, sources[index].size(), target);
      continue;
    }
    if (target.empty()) {
      fail<ArgumentError>("input {} needs a target prefix, since the model has no start token",
                          options.number_of(index));
    }
    places.push_back(index);
    searched.push_back(source_of(stored, sources[index], options, index));
    Request& request = requests.emplace_back(request_for(model, options, search, index));
    request.prompt = {target.front()};
    request.prefix.assign(target.begin() + 1, target.end());
  }
  if (options.use_vmap && stored.vocabulary_map) {
    const Ids allowed = allowed_by_map(*stored.vocabulary_map, searched, requests,
                                       model.model().spec.vocabulary_size);
    for (Request& request : requests) request.search.allowed_tokens = allowed;
  } else if (options.use_vmap && options.warns) {
    warn("use_vmap has no effect, since the model has no vmap.txt");
  }

  const std::vector<Outcome> outcomes = run_on(model, searched, std::move(requests), monitor);
  for (size_t index = 0; index < outcomes.size(); ++index) {
    report_ending(model, options, outcomes[index], places[index]);
    Hypotheses& result = results[places[index]];
    result = hypotheses_of(model, options, search, outcomes[index]);
    fit_attention(stored, searched[index], result);
    if (options.replace_unknowns) replace_unknowns(model.vocabulary(), searched[index], result);
    if (!options.return_attention) result.attention.clear();
  }
  return results;
}

std::vector<TokenScores> score_pairs(TokenModel& model, std::span<const Tokens> sources,
                                     std::span<const Tokens> targets, const Options& options,
                                     const Monitor& monitor) {
  require_pairs(sources, targets);
  const Vocabulary& vocabulary = model.vocabulary();
  // The decoder never reads the end token.
  const int64_t limit = options.max_input_length == 0 ? 0 : int64_t{1} + options.max_input_length;
  std::vector<TokenScores> results(sources.size());
  std::vector<size_t> places;
  std::vector<Source> scored;
  std::vector<Request> requests;
  for (size_t index = 0; index < sources.size(); ++index) {
    Ids ids = decoder_ids(model.stored, targets[index]);
    ids.push_back(vocabulary.end_id());
    if (truncate(ids, limit, vocabulary.end_id())) report_truncation(options, "target", index);
    const size_t first = std::min(ids.size(), size_t{1} + options.offset);
    results[index] = {tokens_of(vocabulary, std::span(ids).subspan(first)),
                      std::vector<float>(ids.size() - first)};
    Source source = source_of(model.stored, sources[index], options, index);
    // With nothing to encode, the scores stay 0.
    if (first == ids.size() || source.ids.front().empty()) continue;
    places.push_back(index);
    scored.push_back(std::move(source));
    requests.push_back(scoring_request(std::move(ids), options.offset));
  }
  std::vector<Outcome> outcomes = run_on(model, scored, std::move(requests), monitor);
  for (size_t index = 0; index < outcomes.size(); ++index) {
    results[places[index]].log_probs = std::move(outcomes[index].prompt_log_probs);
  }
  return results;
}

}  // namespace treadle::tokens
