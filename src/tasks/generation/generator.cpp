#include "treadle/generator.h"

#include <algorithm>

#include "core/errors.h"
#include "core/load_watch.h"
#include "core/log.h"
#include "tasks/generation/text_stream.h"
#include "tasks/prompts.h"
#include "tasks/reloadable.h"

namespace treadle {
namespace {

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

Generator::Generator(const std::string& model, const ModelOptions& options,
                     const Monitor& monitor) {
  const LoadWatch watch(monitor);
  impl_ = std::make_shared<Impl>(model, options);
}

std::vector<Result> Generator::generate(const std::vector<std::string>& prompts,
                                        const DecodingOptions& decoding,
                                        const Monitor& monitor) const {
  const auto runtime = impl_->get();
  const Generation generation(runtime, decoding);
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
    results.push_back(generation.result_for(std::move(outcomes[index]), tokens[index], index));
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
  const Generation generation(impl_->get(), decoding);
  check_texts({prompt});
  return start_stream(generation, generation.encode(prompt, 0));
}

TextStream Generator::stream_ids(std::span<const int32_t> prompt,
                                 const DecodingOptions& decoding) const {
  if (!decoding.static_prompt.empty()) {
    fail<ArgumentError>("static_prompt doesn't apply to chats and token ids; use reuse_prefix");
  }
  return start_stream(Generation(impl_->get(), decoding), {prompt.begin(), prompt.end()});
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
