#include "tasks/results.h"

#include <array>
#include <cmath>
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
  return {text.substr(0, stop.find_in(text)), std::move(outcome.tokens), outcome.score,
          outcome.finish_reason};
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

}  // namespace treadle
