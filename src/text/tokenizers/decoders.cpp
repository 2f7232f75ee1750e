#include "text/tokenizers/decoders.h"

#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "text/tokenizers/characters.h"
#include "text/tokenizers/growth.h"
#include "text/tokenizers/stages.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

// Each is replaced by itself without the spaces, in this order.
constexpr std::array<std::string_view, 10> loose_spellings = {" .",   " ?",  " !",  " ,",   " ' ",
                                                              " n't", " 'm", " 's", " 've", " 're"};

std::string tidied(std::string text) {
  const auto replace = [&](std::string_view loose, std::string_view tight) {
    if (text.find(loose) == std::string::npos) return;
    text = replace_all(text, literal_pattern(std::string(loose)), tight);
  };
  for (const std::string_view loose : loose_spellings) replace(loose, trim(loose));
  replace(" do not", " don't");
  return text;
}

// A stage that turns each piece into one other, and so holds nothing back.
template <class Rewrite>
Decoder rewriter(Rewrite rewrite) {
  return
      [rewrite = std::move(rewrite)](const std::string_view* piece, PieceVisitor pass_on) mutable {
        if (piece != nullptr) pass_on(rewrite(*piece));
      };
}

// Takes the characters out of `bytes`, but for one that more bytes may complete, unless this is
// the end. A broken character gives one U+FFFD, or one for each of its bytes.
std::string take_characters(std::string& bytes, bool end, bool replace_each_byte) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty() && (end || !is_unfinished_character(rest))) {
    const Character character = first_character(rest);
    append_utf8(text, character.code);
    rest.remove_prefix(!character.valid && replace_each_byte ? 1 : character.size);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

std::optional<char> parse_byte_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

// Passes on all of the text as one piece, at the end.
Decoder gatherer() {
  return [text = std::string()](const std::string_view* piece, PieceVisitor pass_on) mutable {
    if (piece != nullptr) {
      text += *piece;
    } else {
      pass_on(std::exchange(text, {}));
    }
  };
}

// The suffix ends a word: it becomes a space, but for the last token's.
Decoder suffix_decoder(std::string suffix) {
  return [pattern = literal_pattern(std::move(suffix)), held = std::optional<std::string>()](
             const std::string_view* token, PieceVisitor pass_on) mutable {
    if (held) pass_on(replace_all(*held, pattern, token != nullptr ? " " : ""));
    held.reset();
    if (token != nullptr) held = *token;
  };
}

Decoder piece_stripper(const Json& stage) {
  return rewriter([character = stage["content"].as<std::string>(),
                   at_start = stage["start"].as<int32_t>(),
                   at_end = stage["stop"].as<int32_t>()](std::string_view piece) {
    if (character.empty()) return piece;
    for (int32_t count = 0; count < at_start && piece.starts_with(character); ++count) {
      piece.remove_prefix(character.size());
    }
    for (int32_t count = 0; count < at_end && piece.ends_with(character); ++count) {
      piece.remove_suffix(character.size());
    }
    return piece;
  });
}

Decoder read_token_decoder(const Json& stage) {
  const std::string type = type_of(stage);
  if (type == "WordPiece") {
    return word_piece_decoder(stage["prefix"].value_or<std::string>("##"),
                              stage["cleanup"].value_or(true));
  }
  if (type == "Replace") {
    return piece_replacer(read_pattern(stage["pattern"]), stage["content"].as<std::string>());
  }
  if (type == "ByteLevel") return byte_level_decoder();
  if (type == "ByteFallback") return byte_fallback_decoder();
  if (type == "Metaspace") return metaspace_decoder(Metaspace::from_json(stage));
  if (type == "BPEDecoder") return suffix_decoder(stage["suffix"].as<std::string>());
  if (type == "Strip") return piece_stripper(stage);
  fail_on_stage(stage, "decoder");
}

// The stage for tokens that have been fused into one text, if it can do without seeing all of it.
Decoder read_text_decoder(const Json& stage) {
  const std::string type = type_of(stage);
  if (type == "Strip" && stage["stop"].as<int32_t>() == 0) {
    return start_stripper(stage["content"].as<std::string>(), stage["start"].as<int32_t>());
  }
  if (type == "Replace" && stage["pattern"].contains("String")) {
    return text_replacer(stage["pattern"]["String"].as<std::string>(),
                         stage["content"].as<std::string>());
  }
  return nullptr;
}

}  // namespace

Decoder byte_level_decoder() {
  return [bytes = std::string()](const std::string_view* token, PieceVisitor pass_on) mutable {
    if (token != nullptr) bytes += unspell_bytes(*token);
    pass_on(take_characters(bytes, /*end=*/token == nullptr, /*replace_each_byte=*/false));
  };
}

Decoder byte_fallback_decoder() {
  return [bytes = std::string()](const std::string_view* token, PieceVisitor pass_on) mutable {
    const std::optional<char> byte = token != nullptr ? parse_byte_token(*token) : std::nullopt;
    if (byte) bytes += *byte;
    const std::string text = take_characters(bytes, /*end=*/!byte, /*replace_each_byte=*/true);
    if (!text.empty()) pass_on(text);
    if (token != nullptr && !byte) pass_on(*token);
  };
}

Decoder metaspace_decoder(const Metaspace& options) {
  return rewriter(
      [sign = literal_pattern(options.sign),
       drop = options.leading_space != LeadingSpace::never](std::string_view token) mutable {
        return replace_all(token, sign, std::exchange(drop, false) ? "" : " ");
      });
}

Decoder word_piece_decoder(std::string continuing_prefix, bool tidy) {
  return rewriter(
      [prefix = std::move(continuing_prefix), tidy, first = true](std::string_view token) mutable {
        std::string text(token);
        if (!std::exchange(first, false)) {
          text = token.starts_with(prefix) ? text.substr(prefix.size()) : " " + text;
        }
        return tidy ? tidied(std::move(text)) : text;
      });
}

Decoder piece_replacer(Pattern pattern, std::string content) {
  return rewriter([pattern = std::move(pattern), content = std::move(content)](
                      std::string_view piece) { return replace_all(piece, pattern, content); });
}

Decoder text_replacer(std::string literal, std::string content) {
  return [literal = std::move(literal), content = std::move(content), held = std::string()](
             const std::string_view* piece, PieceVisitor pass_on) mutable {
    if (piece != nullptr) held += *piece;
    std::string text;
    std::string_view rest = held;
    while (!rest.empty()) {
      if (!literal.empty() && rest.starts_with(literal)) {
        check_growth(text.size() + content.size(), held.size());
        text += content;
        rest.remove_prefix(literal.size());
      } else if (piece != nullptr && literal.starts_with(rest)) {
        break;  // the next piece may complete a match
      } else {
        text += rest.front();
        rest.remove_prefix(1);
      }
    }
    held.erase(0, held.size() - rest.size());
    if (!text.empty()) pass_on(text);
  };
}

Decoder start_stripper(std::string character, int64_t max_count) {
  return rewriter([character = std::move(character), max_count](std::string_view piece) mutable {
    for (; max_count > 0 && !character.empty() && piece.starts_with(character); --max_count) {
      piece.remove_prefix(character.size());
    }
    if (!piece.empty()) max_count = 0;
    return piece;
  });
}

Decoder text_trimmer() {
  return rewriter([spaces = std::string(), started = false](std::string_view piece) mutable {
    if (!started) piece = trim_start(piece);
    const std::string_view body = trim_end(piece);
    std::string text;
    if (!body.empty()) {
      text = std::exchange(spaces, {}).append(body);
      started = true;
    }
    spaces += piece.substr(body.size());
    return text;
  });
}

std::vector<Decoder> space_cleaners() {
  std::vector<Decoder> cleaners;
  cleaners.reserve(loose_spellings.size());
  for (const std::string_view loose : loose_spellings) {
    cleaners.push_back(text_replacer(std::string(loose), std::string(trim(loose))));
  }
  return cleaners;
}

std::vector<Decoder> read_decoders(const Json& part) {
  if (part.is_null()) {
    return {rewriter([first = true](std::string_view token) mutable {
      return std::string(std::exchange(first, false) ? "" : " ").append(token);
    })};
  }
  std::vector<Decoder> decoders;
  bool fused = false;
  for (const Json& stage : list_stages(part, "decoders")) {
    const std::string type = type_of(stage);
    if (Decoder decoder = fused ? read_text_decoder(stage) : nullptr) {
      decoders.push_back(std::move(decoder));
    } else if (type != "Fuse") {
      if (fused) decoders.push_back(gatherer());
      decoders.push_back(read_token_decoder(stage));
    }
    fused = fused || type == "Fuse" || type == "ByteLevel";
  }
  return decoders;
}

}  // namespace treadle::tokenizers
