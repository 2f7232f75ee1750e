#include "tasks/results.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>

#include "core/errors.h"
#include "text/stream_decoder.h"
#include "text/unicode.h"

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

void report_tokens(Request& request, const DecodingOptions& decoding, const Tokenizer& tokenizer,
                   std::span<const int32_t> context, size_t input) {
  if (!decoding.on_token) return;
  std::vector<int32_t> before(context.begin(), context.end());
  before.insert(before.end(), request.prefix.begin(), request.prefix.end());
  std::vector<int32_t> textless;
  if (!request.search.return_end_token) textless = request.search.end_tokens;
  request.on_token = [on_token = decoding.on_token, tokenizer, before, start = context.size(),
                      textless, input, decoders = std::make_shared<std::map<int, StreamDecoder>>()](
                         TokenEvent event) {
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

std::vector<Outcome> read_prompts(Scheduler& scheduler, std::vector<Request> requests,
                                  const Monitor& monitor) {
  for (Request& request : requests) request.search.max_new_tokens = 0;
  std::vector<Outcome> outcomes = scheduler.run(std::move(requests), monitor);
  for (const Outcome& outcome : outcomes) {
    if (outcome.finish_reason == FinishReason::cancelled) fail_as_cancelled();
  }
  return outcomes;
}

Tensor prompt_logits(Scheduler& scheduler, Request request, const Monitor& monitor) {
  request.logits_at.resize(request.prompt.size());
  std::iota(request.logits_at.begin(), request.logits_at.end(), 0);
  return read_prompts(scheduler, {std::move(request)}, monitor).front().logits;
}

void check_texts(const std::vector<std::string>& texts) {
  for (size_t index = 0; index < texts.size(); ++index) {
    check_utf8(texts[index], fmt::format("input {}", index + 1));
  }
}

Monitor counting_inputs(const Monitor& monitor, size_t inputs) {
  if (!monitor.progress) return monitor;
  const auto count = static_cast<double>(inputs);
  return {monitor.cancelled, [&monitor, count](double done, double total) {
            monitor.progress(std::floor(done * count / total), count);
          }};
}

Monitor as_share(const Monitor& monitor, size_t before, size_t total) {
  if (!monitor.progress) return monitor;
  return {monitor.cancelled, [&monitor, before, total](double done, double /*own_total*/) {
            monitor.progress(static_cast<double>(before) + done, static_cast<double>(total));
          }};
}

}  // namespace treadle
