#include "tasks/tokens/generation.h"

#include <algorithm>

#include "core/errors.h"
#include "core/thread_pool.h"
#include "tasks/prompts.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle::tokens {

std::vector<Hypotheses> generate(TokenModel& model, std::span<const Tokens> prompts,
                                 const Options& options, const Monitor& monitor) {
  const Vocabulary& vocabulary = model.vocabulary();
  const SearchOptions search = search_options(model, options);
  const Ids static_prompt = ids_of(vocabulary, options.static_prompt);
  std::vector<Request> requests;
  for (size_t index = 0; index < prompts.size(); ++index) {
    const Ids ids = ids_of(vocabulary, prompts[index]);
    if (ids.empty()) fail<ArgumentError>("input {} has no token to start from", index + 1);
    const int64_t read =
        std::ssize(static_prompt) + std::min<int64_t>(std::ssize(ids), options.max_length);
    if (const int64_t most = model.model().spec.max_positions; read > most) {
      fail<ArgumentError>("the prompt of input {} takes {} positions, but the model has only {}",
                          index + 1, read, most);
    }
    // A prompt that the result includes counts as output, but for its first token.
    const auto output = options.include_prompt_in_result ? ids.begin() + 1 : ids.end();
    Request& request = requests.emplace_back(request_for(model, options, search, index));
    request.prompt = static_prompt;
    request.prompt.insert(request.prompt.end(), ids.begin(), output);
    request.prefix.assign(output, ids.end());
    if (options.cache_static_prompt) request.static_length = std::ssize(static_prompt);
  }

  std::vector<Hypotheses> results;
  for (const Outcome& outcome : model.run(std::move(requests), monitor)) {
    const int32_t first = vocabulary.id(prompts[results.size()].front());
    report_ending(model, options, outcome, results.size());
    Hypotheses& result = results.emplace_back(hypotheses_of(model, options, search, outcome));
    if (!options.include_prompt_in_result || first == vocabulary.begin_id()) continue;
    for (Ids& ids : result.ids) ids.insert(ids.begin(), first);
    for (Tokens& tokens : result.tokens) tokens.emplace(tokens.begin(), vocabulary.token(first));
  }
  return results;
}

std::vector<TokenScores> score(TokenModel& model, std::span<const Tokens> sequences,
                               const Options& options, const Monitor& monitor) {
  const Vocabulary& vocabulary = model.vocabulary();
  std::vector<TokenScores> results(sequences.size());
  std::vector<size_t> places;
  std::vector<Request> requests;
  for (size_t index = 0; index < sequences.size(); ++index) {
    Ids ids = ids_of(vocabulary, sequences[index]);
    if (truncate(ids, options.max_input_length, vocabulary.end_id())) {
      report_truncation(options, "text", index);
    }
    if (ids.size() < 2) continue;
    results[index].tokens = tokens_of(vocabulary, std::span(ids).subspan(1));
    places.push_back(index);
    requests.push_back(scoring_request(std::move(ids), 0));
  }
  std::vector<Outcome> outcomes = model.run(std::move(requests), monitor);
  for (size_t index = 0; index < outcomes.size(); ++index) {
    results[places[index]].log_probs = std::move(outcomes[index].prompt_log_probs);
  }
  return results;
}

Tensor forward(TokenModel& model, std::span<const Sequence> sequences, int64_t width,
               bool normalize, const Monitor& monitor) {
  std::vector<int64_t> places;
  std::vector<Request> requests;
  for (int64_t index = 0; index < std::ssize(sequences); ++index) {
    Request request{.prompt = as_ids(model.vocabulary(), sequences[index])};
    if (request.prompt.empty()) continue;
    places.push_back(index);
    requests.push_back(with_all_logits(std::move(request)));
  }
  std::vector<Outcome> outcomes = read_prompts(model.scheduler, std::move(requests), monitor);

  const ThreadLimit limit(model.threads);
  const Tensor padded = zeros({std::ssize(sequences), width, model.model().spec.vocabulary_size});
  for (size_t index = 0; index < outcomes.size(); ++index) {
    const Tensor logits = std::move(outcomes[index].logits);
    assign(slice(select(padded, 0, places[index]), 0, 0, logits.size(0)),
           normalize ? log_softmax(logits) : logits);
  }
  return to_device(padded, model.model().device);
}

}  // namespace treadle::tokens
