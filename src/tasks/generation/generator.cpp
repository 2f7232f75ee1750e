#include "treadle/generator.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "decoding/drafts.h"
#include "tasks/generation/language_model.h"
#include "tasks/reloadable.h"
#include "tasks/results.h"
#include "text/stream_decoder.h"
#include "text/unicode.h"

namespace treadle {
namespace {

// One call's options, checked and made ready for any number of prompts.
struct Generation {
  Generation(const LanguageModel& model, const DecodingOptions& chosen)
      : runtime(model), decoding(chosen), search(model.search_options(chosen)), stop(chosen.stop) {
    if (chosen.draft_tokens < 0 || chosen.draft_tokens > max_draft_tokens) {
      fail<ArgumentError>("draft_tokens must be between 0 and {}, not {}", max_draft_tokens,
                          chosen.draft_tokens);
    }
    check_utf8(chosen.static_prompt, "static_prompt");
    if (!chosen.static_prompt.empty()) static_prompt = model.tokenizer.encode(chosen.static_prompt);
  }

  std::vector<int32_t> encode(const std::string& prompt, size_t index) const {
    std::vector<int32_t> tokens =
        runtime.tokenizer.encode(prompt, {.add_special_tokens = static_prompt.empty()});
    tokens.insert(tokens.begin(), static_prompt.begin(), static_prompt.end());
    if (!tokens.empty()) return tokens;
    if (!runtime.generation.start_token) {
      fail<ArgumentError>("input {} is empty, and the model has no start token", index + 1);
    }
    return {*runtime.generation.start_token};
  }

  Request request_for(std::vector<int32_t> prompt, size_t index) const {
    const int64_t capacity = runtime.model.spec.max_positions;
    Request request{.prompt = std::move(prompt),
                    .reuses_prefix = decoding.reuse_prefix.value_or(false),
                    .search = search,
                    .adapted = adapted,
                    .draft_model = runtime.draft ? &*runtime.draft : nullptr,
                    .prompt_lookup = decoding.prompt_lookup,
                    .draft_tokens = decoding.draft_tokens};
    if (std::ssize(request.prompt) >= capacity) {
      warn("input {} has {} tokens, which leaves no room in the model's context of {}", index + 1,
           request.prompt.size(), capacity);
      request.prompt.resize(capacity);
      if (!runtime.model.spec.relative_positions) request.search.max_new_tokens = 0;
    }
    request.static_length = std::min(std::ssize(static_prompt), std::ssize(request.prompt) - 1);
    stop.apply_to(request, runtime, request.prompt);
    report_tokens(request, decoding, runtime.tokenizer, request.prompt, index);
    return request;
  }

  const LanguageModel& runtime;
  const DecodingOptions& decoding;
  const Model* adapted = runtime.adapted(decoding.adapter);
  SearchOptions search;
  StopStrings stop;
  std::vector<int32_t> static_prompt;
};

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

struct Generator::Impl : Reloadable<LanguageModel> {
  using Reloadable::Reloadable;
};

struct TextStream::Impl {
  std::shared_ptr<Runtime> runtime;
  std::vector<int32_t> prompt;
  std::optional<int> chosen_limit;
  StopStrings stop;
  std::shared_ptr<std::vector<StreamedToken>> heard;
  Ticket ticket;
  StreamDecoder decoder;
  size_t decoded = 0;  // tokens
  std::string held;    // text that may yet turn into a stop string
  size_t yielded = 0;  // bytes
  bool finished = false;
  Result result;

  // What is new and certain, which may be nothing.
  std::string take_piece() {
    const bool done = ticket.done();
    ticket.deliver_tokens();
    if (done) {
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

namespace {

// Has a request tell its tokens to `heard`, and not wait for that unless the user listens too.
void listen_to(Request& request, const Generation& generation,
               const std::shared_ptr<std::vector<StreamedToken>>& heard) {
  const SearchOptions& search = request.search;
  if (!search.return_log_probs || !search.keeps_one_candidate() || search.num_hypotheses > 1) {
    return;
  }
  const auto& users = generation.decoding.on_token;
  const auto note = [heard, users, ends = search.end_tokens](const TokenEvent& event) {
    if (!event.is_last || std::ranges::count(ends, event.token_id) == 0) {
      heard->push_back({event.token_id,
                        std::string(event.text),
                        event.log_prob,
                        {event.top_log_probs.begin(), event.top_log_probs.end()}});
    }
    return users && users(event);
  };
  report_tokens(request, {.on_token = note}, generation.runtime.tokenizer, request.prompt, 0);
  request.waits_for_callback = users != nullptr;
}

TextStream start_stream(const std::shared_ptr<LanguageModel>& runtime, const Generation& generation,
                        const std::vector<int32_t>& prompt) {
  Request request = generation.request_for(prompt, 0);
  request.streams = true;
  const auto heard = std::make_shared<std::vector<StreamedToken>>();
  listen_to(request, generation, heard);
  return TextStream(std::make_shared<TextStream::Impl>(
      TextStream::Impl{.runtime = runtime,
                       .prompt = prompt,
                       .chosen_limit = generation.decoding.max_new_tokens,
                       .stop = generation.stop,
                       .heard = heard,
                       .ticket = runtime->scheduler.submit(std::move(request)),
                       .decoder = StreamDecoder(runtime->tokenizer, prompt)}));
}

}  // namespace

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

std::span<const StreamedToken> TextStream::tokens() const {
  return *impl_->heard;
}

Generator::Generator(const std::string& model, const ModelOptions& options)
    : impl_(std::make_shared<Impl>(model, options)) {}

std::vector<Result> Generator::generate(const std::vector<std::string>& prompts,
                                        const DecodingOptions& decoding,
                                        const Monitor& monitor) const {
  const auto runtime = impl_->get();
  const Generation generation(*runtime, decoding);
  check_texts(prompts);
  std::vector<std::vector<int32_t>> tokens;
  std::vector<Request> requests;
  for (size_t index = 0; index < prompts.size(); ++index) {
    tokens.push_back(generation.encode(prompts[index], index));
    requests.push_back(generation.request_for(tokens.back(), index));
  }
  std::vector<Outcome> outcomes = runtime->scheduler.run(std::move(requests), monitor);
  std::vector<Result> results;
  for (size_t index = 0; index < prompts.size(); ++index) {
    results.push_back(
        result_of(std::move(outcomes[index]), runtime->tokenizer, tokens[index], generation.stop));
    warn_if_cut(*runtime, results.back(), tokens[index].size(), decoding.max_new_tokens, index);
  }
  return results;
}

std::future<std::vector<Result>> Generator::generate_async(std::vector<std::string> prompts,
                                                           DecodingOptions decoding,
                                                           Monitor monitor) const {
  return std::async(std::launch::async, &Generator::generate, *this, std::move(prompts),
                    std::move(decoding), std::move(monitor));
}

TextStream Generator::stream(const std::string& prompt, const DecodingOptions& decoding) const {
  const auto runtime = impl_->get();
  const Generation generation(*runtime, decoding);
  check_texts({prompt});
  return start_stream(runtime, generation, generation.encode(prompt, 0));
}

TextStream Generator::stream_ids(std::span<const int32_t> prompt,
                                 const DecodingOptions& decoding) const {
  if (!decoding.static_prompt.empty()) {
    fail<ArgumentError>("static_prompt doesn't apply to chats and token ids; use reuse_prefix");
  }
  const auto runtime = impl_->get();
  return start_stream(runtime, Generation(*runtime, decoding), {prompt.begin(), prompt.end()});
}

Result Generator::chat(const std::vector<Message>& messages, const DecodingOptions& decoding,
                       const ChatOptions& options, const Monitor& monitor) const {
  TextStream stream = stream_chat(messages, decoding, options);
  while (stream.next(monitor)) {
  }
  return stream.result();
}

TextStream Generator::stream_chat(const std::vector<Message>& messages,
                                  const DecodingOptions& decoding,
                                  const ChatOptions& options) const {
  DecodingOptions reusing = decoding;
  reusing.reuse_prefix = decoding.reuse_prefix.value_or(true);
  return stream_ids(tokenizer().encode_chat(messages, options), reusing);
}

Tokenizer Generator::tokenizer() const {
  return impl_->get()->tokenizer;
}

int64_t Generator::context_length() const {
  return impl_->get()->model.spec.max_positions;
}

std::vector<Score> Generator::score(const std::vector<std::string>& texts,
                                    const Monitor& monitor) const {
  const auto runtime = impl_->get();
  check_texts(texts);
  const int64_t capacity = std::max<int64_t>(runtime->model.spec.max_positions, 2);
  std::vector<Score> scores(texts.size());
  std::vector<Request> requests;
  std::vector<size_t> owners;
  for (size_t index = 0; index < texts.size(); ++index) {
    const std::vector<int32_t> tokens = runtime->tokenizer.encode(texts[index]);
    if (std::ssize(tokens) > capacity) {
      warn("input {} has {} tokens, more than the model's context of {}; it is scored in windows",
           index + 1, tokens.size(), capacity);
    }
    if (!tokens.empty()) scores[index].token_ids.assign(tokens.begin() + 1, tokens.end());
    add_scoring_requests(tokens, capacity, requests);
    owners.resize(requests.size(), index);
  }
  const std::vector<Outcome> outcomes =
      read_prompts(runtime->scheduler, std::move(requests), counting_inputs(monitor, texts.size()));
  for (size_t part = 0; part < outcomes.size(); ++part) {
    const std::vector<float>& values = outcomes[part].prompt_log_probs;
    std::vector<float>& all = scores[owners[part]].log_probs;
    all.insert(all.end(), values.begin(), values.end());
  }
  return scores;
}

Tensor Generator::logits(std::span<const int32_t> token_ids, const Monitor& monitor) const {
  const auto runtime = impl_->get();
  if (token_ids.empty()) return Tensor::empty({0, runtime->model.spec.vocabulary_size});
  return prompt_logits(runtime->scheduler, {.prompt = {token_ids.begin(), token_ids.end()}},
                       monitor);
}

void Generator::unload() {
  impl_->unload();
}

void Generator::reload() {
  impl_->reload();
}

bool Generator::is_loaded() const {
  return impl_->is_loaded();
}

}  // namespace treadle
