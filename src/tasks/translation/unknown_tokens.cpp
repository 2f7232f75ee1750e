#include "tasks/translation/unknown_tokens.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "models/ctranslate2/stored_model.h"
#include "text/stream_decoder.h"
#include "text/unicode.h"

namespace treadle {
namespace {

int32_t unknown_token_of(const Runtime& runtime) {
  if (runtime.stored) return runtime.stored->vocabulary.unknown_id();
  for (const char* name : {"<unk>", "[UNK]"}) {
    if (const auto id = runtime.tokenizer.token_to_id(name)) return *id;
  }
  fail<ArgumentError>("replace_unknowns needs a model with an unknown token");
}

// The text of each of the source's tokens, which is empty for the special ones. Unknown tokens have
// lost theirs, so it is found from the outside: a token ends with the longest start of the text
// that encodes as the tokens up to it.
std::vector<std::string_view> pieces_of(const Source& source, const Tokenizer& tokenizer) {
  const std::string_view text = source.text;
  const EncodeOptions plain{.add_special_tokens = false};
  const std::vector<int32_t> all = tokenizer.encode(text, plain);
  std::vector<size_t> ends(all.size() + 1);
  for (size_t end = 0; end < text.size();) {
    end += first_character(text.substr(end)).size;
    const std::vector<int32_t> start = tokenizer.encode(text.substr(0, end), plain);
    if (std::ranges::mismatch(start, all).in1 == start.end()) ends[start.size()] = end;
  }
  std::vector<std::string_view> pieces(source.tokens.size());
  const auto found = std::ranges::search(source.tokens, all);
  for (size_t index = 0; index < found.size(); ++index) {
    ends[index + 1] = std::max(ends[index + 1], ends[index]);
    pieces[found.begin() - source.tokens.begin() + index] =
        trim(text.substr(ends[index], ends[index + 1] - ends[index]));
  }
  return pieces;
}

std::string_view most_attended(std::span<const std::string_view> pieces, const float* attention) {
  std::string_view best;
  float most = -1;
  for (size_t index = 0; index < pieces.size(); ++index) {
    if (pieces[index].empty() || attention[index] <= most) continue;
    best = pieces[index];
    most = attention[index];
  }
  return best;
}

}  // namespace

UnknownReplacer::UnknownReplacer(const Runtime& runtime)
    : tokenizer_(runtime.tokenizer), unknown_(unknown_token_of(runtime)) {}

void UnknownReplacer::apply_to(Result& result, const Source& source) const {
  const std::span<const int32_t> tokens = result.token_ids;
  if (std::ranges::find(tokens, unknown_) == tokens.end()) return;
  if (source.text.size() > max_source_bytes) {
    fail<ArgumentError>("replace_unknowns takes sources of up to {} bytes, not {}",
                        max_source_bytes, source.text.size());
  }
  const std::vector<std::string_view> pieces = pieces_of(source, tokenizer_);
  std::string text;
  StreamDecoder decoder(tokenizer_);
  for (size_t index = 0; index < tokens.size(); ++index) {
    if (tokens[index] != unknown_) {
      text += decoder.push(tokens[index]);
      continue;
    }
    text += decoder.flush();
    const std::string_view piece =
        most_attended(pieces, result.attention.data<float>() + index * pieces.size());
    if (piece.empty()) continue;
    const std::string_view before(source.text.data(), piece.data() - source.text.data());
    const bool starts_word = before.empty() || is_space(last_character(before).code);
    if (starts_word && !text.empty() && !is_space(last_character(text).code)) text += ' ';
    text += piece;
    // With any text for its context, the next token keeps its leading space.
    decoder = StreamDecoder(tokenizer_,
                            tokenizer_.encode("a", {.add_special_tokens = false, .target = true}));
  }
  result.text = text + decoder.flush();
}

}  // namespace treadle
