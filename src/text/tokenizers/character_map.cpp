#include "text/tokenizers/character_map.h"

#include <utf8proc.h>

#include <array>
#include <cstring>

#include "core/errors.h"
#include "text/tokenizers/growth.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

std::string decode_base64(const Json& value) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<int, 256> values{};
  values.fill(-1);
  for (int index = 0; index < 64; ++index) values[static_cast<uint8_t>(digits[index])] = index;

  std::string bytes;
  uint32_t bits = 0;
  int bit_count = 0;
  for (const char digit : value.value_or<std::string>("")) {
    if (digit == '=') break;
    const int sextet = values[static_cast<uint8_t>(digit)];
    if (sextet < 0) value.reject("is not valid Base64");
    bits = bits << 6 | sextet;
    bit_count += 6;
    if (bit_count >= 8) {
      bit_count -= 8;
      bytes += static_cast<char>(bits >> bit_count);
    }
  }
  return bytes;
}

// A unit of the trie is a node, or, with its top bit set, the offset of a replacement. A node's
// children lie at its own position, xor its `child_offset`, xor their byte; byte 0 leads to the
// replacement.
constexpr uint32_t leaf_bit = 1U << 31;
constexpr uint32_t has_leaf_bit = 1U << 8;
constexpr uint32_t far_offset_bit = 1U << 9;

uint32_t child_offset(uint32_t unit) {
  return unit >> 10 << ((unit & far_offset_bit) != 0 ? 8 : 0);
}

}  // namespace

CharacterMap::CharacterMap(std::string_view compiled, const std::string& origin) {
  if (compiled.empty()) return;
  uint32_t trie_bytes = 0;
  const size_t header = sizeof(trie_bytes);
  if (compiled.size() >= header) std::memcpy(&trie_bytes, compiled.data(), header);
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0 ||
      trie_bytes > compiled.size() - header ||
      find_invalid_utf8(compiled.substr(header + trie_bytes)) != std::string_view::npos) {
    fail<FormatError>("{}: the precompiled normalization rules are damaged", origin);
  }
  units_.resize(trie_bytes / sizeof(uint32_t));
  std::memcpy(units_.data(), compiled.data() + header, trie_bytes);
  replacements_ = compiled.substr(header + trie_bytes);
}

CharacterMap CharacterMap::from_json(const Json& stage) {
  return {decode_base64(stage["precompiled_charsmap"]), stage.origin()};
}

std::optional<std::string_view> CharacterMap::replacement_for_shortest_prefix(
    std::string_view text) const {
  size_t position = child_offset(units_[0]);
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    position ^= byte;
    if (byte == 0 || position >= units_.size()) break;
    const uint32_t unit = units_[position];
    if ((unit & (leaf_bit | 0xFF)) != byte) break;
    position ^= child_offset(unit);
    if ((unit & has_leaf_bit) == 0) continue;
    const size_t offset = position < units_.size() ? units_[position] & ~leaf_bit : leaf_bit;
    if (offset >= replacements_.size()) break;
    const std::string_view replacement = replacements_.c_str() + offset;
    if (replacement.empty() || first_character(replacement).valid) return replacement;
  }
  return std::nullopt;
}

// A short grapheme is replaced as a whole by the first rule that fits its start, which can drop
// marks that SentencePiece itself would keep.
void CharacterMap::append_grapheme(std::string& result, std::string_view grapheme,
                                   size_t text_bytes) const {
  const auto append = [&](std::string_view part) {
    check_growth(result.size() + part.size(), text_bytes);
    result += part;
  };
  constexpr size_t longest_short_grapheme = 5;
  if (grapheme.size() <= longest_short_grapheme) {
    const auto replacement = replacement_for_shortest_prefix(grapheme);
    if (replacement || grapheme.size() == 1) return append(replacement.value_or(grapheme));
  }
  while (!grapheme.empty()) {
    const std::string_view character = grapheme.substr(0, first_character(grapheme).size);
    append(replacement_for_shortest_prefix(character).value_or(character));
    grapheme.remove_prefix(character.size());
  }
}

std::string CharacterMap::operator()(std::string_view text) const {
  if (units_.empty()) return std::string(text);
  std::string result;
  result.reserve(text.size());
  size_t begin = 0;
  int32_t previous = 0;
  int32_t state = 0;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = first_character(text.substr(offset));
    const auto code = static_cast<int32_t>(character.code);
    if (offset > 0 && utf8proc_grapheme_break_stateful(previous, code, &state)) {
      append_grapheme(result, text.substr(begin, offset - begin), text.size());
      begin = offset;
      state = 0;
    }
    previous = code;
    offset += character.size;
  }
  append_grapheme(result, text.substr(begin), text.size());
  return result;
}

}  // namespace treadle::tokenizers
