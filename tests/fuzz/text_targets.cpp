// Tokenizers and chat templates.

#include "fuzz/targets.h"
#include "text/sentences.h"
#include "text/stream_decoder.h"
#include "text/unicode.h"
#include "treadle/tokenizer.h"

namespace treadle::fuzz {
namespace {

bool is_utf8(std::string_view text) {
  return find_invalid_utf8(text) == std::string_view::npos;
}

std::vector<Message> chat_about(std::string_view text) {
  return {{"system", "Be brief."},
          {"user", std::string(text)},
          {"assistant", "<think>Hm.</think> Ünï <s>"},
          {"user", "日本?"}};
}

void decode_both_ways(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  for (const bool skips : {true, false}) {
    const std::string text = tokenizer.decode(ids, {.skip_special_tokens = skips});
    require(is_utf8(text), "decoded text is UTF-8");
  }
  StreamDecoder decoder(tokenizer, ids.first(ids.size() / 2));
  for (const int32_t id : ids.subspan(ids.size() / 2)) {
    require(is_utf8(decoder.push(id)), "a stream gives whole characters");
  }
  require(is_utf8(decoder.flush()), "a stream ends with whole characters");
}

const Tokenizer& chat_tokenizer() {
  static const Tokenizer tokenizer(write_folder({
      {"tokenizer.json", R"({"model": {"vocab": [["?", 0], ["<s>", -1], ["e", -2]], "unk_id": 0},
          "normalizer": {"type": "Lowercase"},
          "added_tokens": [{"content": "<think>"}, {"content": "<|end|>", "special": true}]})"},
      {"tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>"})"},
  }));
  return tokenizer;
}

}  // namespace

// "text" is what it encodes.
void fuzz_tokenizer(const Files& files) {
  const Tokenizer tokenizer(write_folder(files));
  const std::string_view text = bytes_named(files, "text").substr(0, 200);
  std::vector<int32_t> ids = tokenizer.encode(text);
  split_sentences(text);
  for (int32_t id = -1; id < 40; ++id) ids.push_back(id);
  decode_both_ways(tokenizer, ids);
  require(tokenizer.encode(text, {.target = true, .max_tokens = 5}).size() <= 5,
          "max_tokens holds for a text");
  const TypedTokens pair = tokenizer.encode_pair(text, "b a", {.max_tokens = 9});
  require(pair.ids.size() <= 9 && pair.types.size() == pair.ids.size(),
          "max_tokens holds for a pair");
  tokenizer.encode_chat(chat_about(text));
}

void fuzz_chat_template(const Files& files) {
  const ChatOptions options{.chat_template = std::string(bytes_named(files, "template")),
                            .variables = std::string(bytes_named(files, "variables.json"))};
  const std::vector<Message> chat = chat_about(" Hi <|end|>\n there ");
  const std::string text = chat_tokenizer().render_chat(chat, options);
  require(is_utf8(text), "a rendering is UTF-8");
  if (text.size() < 10'000) chat_tokenizer().encode_chat(chat, options);
}

}  // namespace treadle::fuzz
