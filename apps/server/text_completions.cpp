#include <algorithm>

#include "choices.h"
#include "text/unicode.h"

namespace treadle::server {
namespace {

// The field is a string, a list of token ids, or a list of either.
std::vector<Json> prompts_in(const Json& field) {
  if (field.is_string()) return {field};
  if (!field.is_array() || field.size() == 0) {
    reject("prompt", "prompt must be a string, token ids, or a list of either");
  }
  if (field.at(0).is_number()) return {field};
  if (field.size() > Limits::choices) {
    reject("prompt", "there are {} prompts, and the limit is {}", field.size(), Limits::choices);
  }
  return field.elements();
}

struct Prompts {
  std::vector<std::vector<int32_t>> tokens;
  std::vector<std::string> echoes;
};

Prompts read_prompts(const Json& field, const Completion& completion, bool echoes) {
  const Tokenizer tokenizer = completion.generator().tokenizer();
  Prompts prompts;
  for (const Json& prompt : prompts_in(field)) {
    std::string text = prompt.is_string() ? prompt.as<std::string>() : "";
    completion.check_text_size(text.size(), "prompt");
    prompts.tokens.push_back(prompt.is_string() ? tokenizer.encode(text)
                                                : prompt.as_vector<int32_t>());
    if (echoes && !prompt.is_string()) text = tokenizer.decode(prompts.tokens.back());
    prompts.echoes.push_back(echoes ? text : "");
  }
  return prompts;
}

// Of tokens with one text, the likeliest stands for all.
JsonText likeliest_of(const StreamedToken& token, const TokenTexts& text_of) {
  std::deque<std::string> texts;
  Members members;
  for (const auto [id, log_prob] : token.top_log_probs) {
    const std::string text = text_of(id);
    if (std::ranges::count(texts, text) == 0) {
      members.emplace_back(texts.emplace_back(text), log_prob);
    }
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
  const auto prompts = body.with(
      "prompt", [&](const Json& field) { return read_prompts(field, completion, echoes); });
  body.warn_of_unknown();

  const auto text = [&](const Progress& progress, bool /*is_event*/) {
    const auto& echo = prompts.echoes[progress.index / completion.choices_per_prompt()];
    return Members{{"text", (progress.is_first ? echo : "") + progress.text}};
  };
  const auto log_probs = [text_of = TokenTexts(tokenizer)](const Progress& progress) {
    return log_probs_of(progress, text_of);
  };
  completion.answer(prompts.tokens, "prompt",
                    {"cmpl", "text_completion", "text_completion", text, log_probs});
}

}  // namespace treadle::server
