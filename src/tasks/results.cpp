#include "tasks/results.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>

#include "text/stream_decoder.h"
#include "treadle/error.h"

namespace treadle {

std::string_view name_of(FinishReason reason) {
  constexpr std::array names{"stop", "length", "cancelled"};
  return names[static_cast<size_t>(reason)];
}

Result result_of(Outcome outcome, const Tokenizer& tokenizer, std::span<const int32_t> context,
                 const StopStrings& stop) {
  StreamDecoder decoder(tokenizer, context);
  std::string text;
  for (const int32_t token : outcome.tokens) text += decoder.push(token);
  text += decoder.flush();
  Result result{.text = text.substr(0, stop.find_in(text)),
                .token_ids = std::move(outcome.tokens),
                .score = outcome.score,
                .finish_reason = outcome.finish_reason,
                .log_probs = std::move(outcome.token_log_probs),
                .top_log_probs = std::move(outcome.top_log_probs),
                .logits = outcome.token_logits,
                .attention = outcome.attention,
                .usage = outcome.usage};
  for (Outcome& other : outcome.others) {
    result.others.push_back(result_of(std::move(other), tokenizer, context, stop));
  }
  return result;
}

void report_tokens(Request& request, const std::function<bool(const TokenEvent&)>& on_token,
                   const Tokenizer& tokenizer, std::span<const int32_t> context, size_t input) {
  if (!on_token) return;
  std::vector<int32_t> before(context.begin(), context.end());
  before.insert(before.end(), request.prefix.begin(), request.prefix.end());
  std::vector<int32_t> textless;
  if (!request.search.return_end_token) textless = request.search.end_tokens;
  request.on_token = [on_token, tokenizer, before, start = context.size(), textless, input,
                      decoders =
                          std::make_shared<std::map<int, StreamDecoder>>()](TokenEvent event) {
    // An alternative is first heard of after the prefix.
    const std::span known = std::span(before).first(std::min(before.size(), start + event.step));
    StreamDecoder& decoder =
        decoders->try_emplace(event.hypothesis, tokenizer, known).first->second;
    const bool has_text = !event.is_last || std::ranges::count(textless, event.token_id) == 0;
    std::string text = has_text ? decoder.push(event.token_id) : "";
    if (event.is_last) text += decoder.flush();
    event.input = input;
    event.text = text;
    return on_token(event);
  };
}

void check_finite(const Tensor& values) {
  if (!std::ranges::all_of(std::span(values.data<float>(), values.element_count()),
                           [](float value) { return std::isfinite(value); })) {
    throw NumericError("the model's output is not finite; its weights may be damaged");
  }
}

}  // namespace treadle
