#include "tasks/generation/generation.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "decoding/drafts.h"
#include "tasks/results.h"
#include "text/unicode.h"

namespace treadle {

Generation::Generation(std::shared_ptr<LanguageModel> model, DecodingOptions decoding)
    : model_(std::move(model)),
      decoding_(std::move(decoding)),
      adapted_(model_->adapted(decoding_.adapter)),
      search_(model_->search_options(decoding_)),
      stop_(decoding_.stop) {
  if (decoding_.draft_tokens < 0 || decoding_.draft_tokens > max_draft_tokens) {
    fail<ArgumentError>("draft_tokens must be between 0 and {}, not {}", max_draft_tokens,
                        decoding_.draft_tokens);
  }
  const std::string& text = decoding_.static_prompt;
  check_utf8(text, "static_prompt");
  if (!text.empty()) static_prompt_ = model_->tokenizer.encode(text);
}

std::vector<int32_t> Generation::encode(const std::string& prompt, size_t index) const {
  std::vector<int32_t> tokens =
      model_->tokenizer.encode(prompt, {.add_special_tokens = static_prompt_.empty()});
  tokens.insert(tokens.begin(), static_prompt_.begin(), static_prompt_.end());
  if (!tokens.empty()) return tokens;
  const std::optional<int32_t> start = model_->generation.start_token;
  if (!start) fail<ArgumentError>("input {} is empty, and the model has no start token", index + 1);
  return {*start};
}

Request Generation::request_for(std::vector<int32_t> prompt, size_t index) const {
  const int64_t capacity = model_->spec.max_positions;
  const std::optional<Model>& draft = model_->draft;
  Request request{.prompt = std::move(prompt),
                  .reuses_prefix = decoding_.reuse_prefix.value_or(false),
                  .search = search_,
                  .adapted = adapted_,
                  .draft_model = draft ? &*draft : nullptr,
                  .prompt_lookup = decoding_.prompt_lookup,
                  .draft_tokens = decoding_.draft_tokens};
  if (std::ssize(request.prompt) >= capacity) {
    warn("input {} has {} tokens, which leaves no room in the model's context of {}", index + 1,
         request.prompt.size(), capacity);
    request.prompt.resize(capacity);
    request.search.max_new_tokens = 0;
  }
  request.static_length = std::min(std::ssize(static_prompt_), std::ssize(request.prompt) - 1);
  stop_.apply_to(request, *model_, request.prompt);
  report_tokens(request, decoding_.on_token, model_->tokenizer, request.prompt, index);
  return request;
}

Result Generation::result_for(Outcome outcome, std::span<const int32_t> prompt,
                              size_t index) const {
  Result result = result_of(std::move(outcome), model_->tokenizer, prompt, stop_);
  // Reaching a limit that the caller set is no news, and a prompt with no room has had its warning.
  const std::optional<int> limit = decoding_.max_new_tokens;
  const int64_t room = model_->spec.max_positions - std::ssize(prompt);
  const bool expected = room <= 0 || (limit && *limit <= room);
  if (result.finish_reason != FinishReason::length || expected) return result;
  const bool by_config = !limit && std::ssize(result.token_ids) + 1 < room;
  warn("input {}: the output was cut short after {} tokens, {}", index + 1, result.token_ids.size(),
       by_config ? "by the model's default limit; max_new_tokens overrides it"
                 : "at the end of the model's context");
  return result;
}

}  // namespace treadle
