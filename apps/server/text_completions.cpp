#include <algorithm>

#include "choices.h"
#include "text/unicode.h"

namespace treadle::server {
namespace {

// A string, a list of token ids, or a list of either.
std::vector<std::vector<int32_t>> read_prompts(const Json& field, const Tokenizer& tokenizer) {
  const auto tokens_of = [&](const Json& prompt) {
    return prompt.is_string() ? tokenizer.encode(prompt.as<std::string>())
                              : prompt.as_vector<int32_t>();
  };
  if (field.is_string()) return {tokens_of(field)};
  if (!field.is_array() || field.size() == 0)
    reject("prompt", "prompt must be a string, token ids, or a list of either");
  if (field.at(0).is_number()) return {tokens_of(field)};
  if (field.size() > Limits::choices) {
    reject("prompt", "there are {} prompts, and the limit is {}", field.size(), Limits::choices);
  }
  std::vector<std::vector<int32_t>> prompts;
  std::ranges::transform(field.elements(), std::back_inserter(prompts), tokens_of);
  return prompts;
}

// Of tokens with one text, the likeliest stands for all.
JsonText likeliest_of(const StreamedToken& token, const TokenTexts& text_of) {
  std::deque<std::string> texts;
  Members members;
  for (const auto [id, log_prob] : token.top_log_probs) {
    const std::string text = text_of(id);
    if (std::ranges::count(texts, text) == 0)
      members.emplace_back(texts.emplace_back(text), log_prob);
  }
  return members;
}

JsonText log_probs_of(const Progress& progress, const TokenTexts& text_of) {
  std::vector<std::string> texts;
  std::vector<float> values;
  std::vector<JsonText> likeliest;
  std::vector<size_t> offsets;
  size_t offset = progress.offset;
  for (const StreamedToken& token : progress.tokens) {
    texts.push_back(token.text);
    values.push_back(token.log_prob);
    likeliest.push_back(likeliest_of(token, text_of));
    offsets.push_back(std::exchange(offset, offset + count_characters(token.text)));
  }
  return Members{{"tokens", texts},
                 {"token_logprobs", values},
                 {"top_logprobs", likeliest},
                 {"text_offset", offsets}};
}

}  // namespace

void complete_text(Call& call) {
  Body body(call.request.body);
  Completion completion(call, body);
  const Tokenizer tokenizer = completion.generator().tokenizer();
  const bool echoes = body.get<bool>("echo").value_or(false);
  if (const auto top = body.within("logprobs", 0, Limits::log_probs)) {
    if (echoes) reject("echo", "echo isn't supported along with logprobs");
    completion.ask_for_log_probs(*top);
  }
  body.refuse("suffix");
  body.refuse("best_of", "1");
  const auto prompts =
      body.with("prompt", [&](const Json& field) { return read_prompts(field, tokenizer); });
  body.warn_of_unknown();

  const auto text = [&](const Progress& progress, bool /*is_event*/) {
    const auto& prompt = prompts[progress.index / completion.choices_per_prompt()];
    return Members{
        {"text", (echoes && progress.is_first ? tokenizer.decode(prompt) : "") + progress.text}};
  };
  const auto log_probs = [text_of = TokenTexts(tokenizer)](const Progress& progress) {
    return log_probs_of(progress, text_of);
  };
  completion.answer(prompts, "prompt",
                    {"cmpl", "text_completion", "text_completion", text, log_probs});
}

}  // namespace treadle::server
