#include "treadle/generator.h"

#include "core/errors.h"
#include "core/log.h"
#include "tasks/results.h"
#include "tasks/runtime.h"
#include "text/stream_decoder.h"

namespace treadle {
namespace {

std::vector<int32_t> encode_prompt(const Runtime& runtime, const std::string& prompt,
                                   size_t index) {
  std::vector<int32_t> tokens = runtime.tokenizer.encode(prompt);
  if (!tokens.empty()) return tokens;
  if (!runtime.generation.start_token) {
    fail<ArgumentError>("input {} is empty, and the model has no start token", index + 1);
  }
  return {*runtime.generation.start_token};
}

Request request_for(const Runtime& runtime, std::vector<int32_t> prompt, SearchOptions search,
                    const StopStrings& stop, size_t index) {
  const int64_t capacity = runtime.model.spec.max_positions;
  if (std::ssize(prompt) >= capacity) {
    warn("input {} has {} tokens, which leaves no room in the model's context of {}", index + 1,
         prompt.size(), capacity);
    prompt.resize(capacity);
  }
  Request request{.prompt = std::move(prompt), .search = std::move(search)};
  stop.apply_to(request, runtime, request.prompt);
  return request;
}

// Reaching a limit that the caller set is no news, and a prompt with no room has had its warning.
void warn_if_cut(const Runtime& runtime, const Result& result, size_t prompt_tokens,
                 std::optional<int> chosen_limit, size_t index) {
  const int64_t room = runtime.model.spec.max_positions - static_cast<int64_t>(prompt_tokens);
  const bool expected = room <= 0 || (chosen_limit && *chosen_limit <= room);
  if (result.finish_reason != FinishReason::length || expected) return;
  const bool by_config = !chosen_limit && std::ssize(result.token_ids) + 1 < room;
  warn("input {}: the output was cut short after {} tokens, {}", index + 1, result.token_ids.size(),
       by_config ? "by the model's default limit; max_new_tokens overrides it"
                 : "at the end of the model's context");
}

// Scores `tokens` from the second on, in windows that overlap by half.
void add_scoring_requests(std::span<const int32_t> tokens, int64_t capacity,
                          std::vector<Request>& requests) {
  for (int64_t scored = 1; scored < std::ssize(tokens);) {
    const int64_t begin = scored == 1 ? 0 : scored - capacity / 2;
    const std::span window = tokens.subspan(begin, std::min(capacity, std::ssize(tokens) - begin));
    requests.push_back({.prompt = {window.begin(), window.end()}, .score_from = scored - begin});
    scored = begin + std::ssize(window);
  }
}

}  // namespace

struct Generator::Impl : Runtime {
  using Runtime::Runtime;
};

struct TextStream::Impl {
  std::shared_ptr<Runtime> runtime;
  std::vector<int32_t> prompt;
  std::optional<int> chosen_limit;
  StopStrings stop;
  Ticket ticket;
  StreamDecoder decoder;
  size_t decoded = 0;  // tokens
  std::string held;    // text that may yet turn into a stop string
  size_t yielded = 0;  // bytes
  bool finished = false;
  Result result;

  // What is new and certain, which may be nothing.
  std::string take_piece() {
    if (ticket.done()) {
      finished = true;
      result = result_of(ticket.take_outcome(), runtime->tokenizer, prompt, stop);
      warn_if_cut(*runtime, result, prompt.size(), chosen_limit, 0);
      return result.text.substr(std::min(yielded, result.text.size()));
    }
    for (const int32_t token : ticket.tokens_from(decoded)) {
      held += decoder.push(token);
      ++decoded;
    }
    std::string piece = held.substr(0, stop.safe_length(held));
    held.erase(0, piece.size());
    yielded += piece.size();
    return piece;
  }
};

std::optional<std::string> TextStream::next(const Monitor& monitor) {
  Impl& stream = *impl_;
  std::string piece;
  const auto ready = [&] {
    if (!stream.finished) piece = stream.take_piece();
    return stream.finished || !piece.empty();
  };
  if (!stream.runtime->scheduler.run_until(ready, monitor)) {
    stream.ticket.cancel();
    stream.runtime->scheduler.run_until(ready, {});
  }
  return piece.empty() ? std::nullopt : std::optional(std::move(piece));
}

const Result& TextStream::result() const {
  return impl_->result;
}

Generator::Generator(const std::string& model, const ModelOptions& options)
    : impl_(std::make_shared<Impl>(model, options, Task::generate)) {}

std::vector<Result> Generator::generate(const std::vector<std::string>& prompts,
                                        const DecodingOptions& decoding,
                                        const Monitor& monitor) const {
  const SearchOptions search = impl_->search_options(decoding);
  const StopStrings stop(decoding.stop);
  check_texts(prompts);
  std::vector<std::vector<int32_t>> tokens;
  std::vector<Request> requests;
  for (size_t index = 0; index < prompts.size(); ++index) {
    tokens.push_back(encode_prompt(*impl_, prompts[index], index));
    requests.push_back(request_for(*impl_, tokens.back(), search, stop, index));
  }
  std::vector<Outcome> outcomes = impl_->scheduler.run(std::move(requests), monitor);
  std::vector<Result> results;
  for (size_t index = 0; index < prompts.size(); ++index) {
    results.push_back(result_of(std::move(outcomes[index]), impl_->tokenizer, tokens[index], stop));
    warn_if_cut(*impl_, results.back(), tokens[index].size(), decoding.max_new_tokens, index);
  }
  return results;
}

TextStream Generator::stream(const std::string& prompt, const DecodingOptions& decoding) const {
  SearchOptions search = impl_->search_options(decoding);
  const StopStrings stop(decoding.stop);
  check_texts({prompt});
  const std::vector<int32_t> tokens = encode_prompt(*impl_, prompt, 0);
  return TextStream(std::make_shared<TextStream::Impl>(TextStream::Impl{
      .runtime = impl_,
      .prompt = tokens,
      .chosen_limit = decoding.max_new_tokens,
      .stop = stop,
      .ticket = impl_->scheduler.submit(request_for(*impl_, tokens, std::move(search), stop, 0)),
      .decoder = StreamDecoder(impl_->tokenizer, tokens)}));
}

std::vector<Score> Generator::score(const std::vector<std::string>& texts,
                                    const Monitor& monitor) const {
  check_texts(texts);
  const int64_t capacity = std::max<int64_t>(impl_->model.spec.max_positions, 2);
  std::vector<Score> scores(texts.size());
  std::vector<Request> requests;
  std::vector<size_t> owners;
  for (size_t index = 0; index < texts.size(); ++index) {
    const std::vector<int32_t> tokens = impl_->tokenizer.encode(texts[index]);
    if (std::ssize(tokens) > capacity) {
      warn("input {} has {} tokens, more than the model's context of {}; it is scored in windows",
           index + 1, tokens.size(), capacity);
    }
    if (!tokens.empty()) scores[index].token_ids.assign(tokens.begin() + 1, tokens.end());
    add_scoring_requests(tokens, capacity, requests);
    owners.resize(requests.size(), index);
  }
  const std::vector<Outcome> outcomes =
      read_prompts(impl_->scheduler, std::move(requests), counting_inputs(monitor, texts.size()));
  for (size_t part = 0; part < outcomes.size(); ++part) {
    const std::vector<float>& values = outcomes[part].prompt_log_probs;
    std::vector<float>& all = scores[owners[part]].log_probs;
    all.insert(all.end(), values.begin(), values.end());
  }
  return scores;
}

Tensor Generator::logits(std::span<const int32_t> token_ids, const Monitor& monitor) const {
  if (token_ids.empty()) return Tensor::empty({0, impl_->model.spec.vocabulary_size});
  return prompt_logits(impl_->scheduler, {.prompt = {token_ids.begin(), token_ids.end()}}, monitor);
}

}  // namespace treadle
