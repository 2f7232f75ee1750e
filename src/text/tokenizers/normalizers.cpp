#include "text/tokenizers/normalizers.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>

#include "text/tokenizers/character_map.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/growth.h"
#include "text/tokenizers/pattern.h"
#include "text/tokenizers/stages.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

int combining_class(int32_t code) {
  return utf8proc_get_property(code)->combining_class;
}

// The marks are put in order here because utf8proc takes quadratic time on a long run of them.
std::vector<int32_t> decompose(std::string_view text, utf8proc_option_t options) {
  std::vector<int32_t> codes;
  codes.reserve(text.size());
  std::array<int32_t, 32> parts{};  // U+FDFA has the most, 18
  for (const char32_t code : Characters(text)) {
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(),
                                               parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), combining_class);
    end = std::find_if_not(begin, codes.end(), combining_class);
    if (std::ranges::is_sorted(begin, end, {}, combining_class)) continue;
    std::multimap<int, int32_t> by_class;  // marks of one class keep their order
    for (const int32_t code : std::span(begin, end)) by_class.emplace(combining_class(code), code);
    std::ranges::transform(by_class, begin, [](const auto& entry) { return entry.second; });
  }
  return codes;
}

std::string to_normal_form(std::string_view text, bool compatibility, bool composed) {
  if (std::ranges::all_of(text, [](uint8_t byte) { return byte < 0x80; })) return std::string(text);
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<int32_t> codes = decompose(text, options);
  std::string result;
  // utf8proc 2.8 drops this Hangul vowel after a syllable, so each one starts a new run.
  constexpr int32_t vowel_o_yae = 0x11A7;
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::find(begin + 1, codes.end(), vowel_o_yae);
    const auto count = utf8proc_normalize_utf32(&*begin, end - begin, options);
    for (const int32_t code : std::span(begin, count)) append_utf8(result, code);
    begin = end;
  }
  return result;
}

std::string without(std::string_view text, bool (*test)(char32_t)) {
  return replace_all(text, character_pattern(test), "");
}

std::string clean_for_bert(std::string_view text, bool clean, bool space_out_han) {
  std::string result;
  result.reserve(text.size());
  for (const char32_t code : Characters(text)) {
    const bool kept_control = code == '\t' || code == '\n' || code == '\r';
    if (clean && !kept_control && (code == replacement_character || is_control(code))) continue;
    const bool spaced = space_out_han && is_han(code);
    if (spaced) result += ' ';
    append_utf8(result, clean && is_space(code) ? ' ' : code);
    if (spaced) result += ' ';
  }
  return result;
}

Normalizer replacing(Pattern pattern, std::string content) {
  return [pattern = std::move(pattern), content = std::move(content)](std::string_view text) {
    return replace_all(text, pattern, content);
  };
}

// SentencePiece's clean-up for translation: some controls go, and the others become spaces.
Normalizer nmt_normalizer() {
  const Normalizer drop = replacing(regex_pattern(R"([\x01-\x08\v\x0E-\x1F\x7F\u008F\u009F])"), "");
  const Normalizer blank = replacing(
      regex_pattern(R"([\t\n\f\r\u1680\u200B-\u200F\u2028\u2029\u2581\uFEFF\uFFFD])"), " ");
  return [=](std::string_view text) { return blank(drop(text)); };
}

Normalizer read_normalizer(const Json& stage) {
  const std::string type = type_of(stage);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return [type](std::string_view text) {
      return to_normal_form(text, type.starts_with("NFK"), type.ends_with('C'));
    };
  }
  if (type == "BertNormalizer") {
    return bert_normalizer({.clean_text = stage["clean_text"].value_or(true),
                            .space_out_han = stage["handle_chinese_chars"].value_or(true),
                            .strip_accents = stage["strip_accents"],
                            .lowercase = stage["lowercase"].value_or(true)});
  }
  if (type == "Strip") {
    return [left = stage["strip_left"].as<bool>(),
            right = stage["strip_right"].as<bool>()](std::string_view text) {
      if (left) text = trim_start(text);
      return std::string(right ? trim_end(text) : text);
    };
  }
  if (type == "Prepend") {
    return [prefix = stage["prepend"].as<std::string>()](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    };
  }
  if (type == "Replace") {
    return replacing(read_pattern(stage["pattern"]), stage["content"].as<std::string>());
  }
  if (type == "StripAccents") return replacing(character_pattern(is_mark), "");
  if (type == "Precompiled") return CharacterMap::from_json(stage);
  if (type == "Lowercase") return to_lower;
  if (type == "ByteLevel") return spell_bytes;
  if (type == "Nmt") return nmt_normalizer();
  fail_on_stage(stage, "normalizer");
}

}  // namespace

Normalizer bert_normalizer(const BertNormalization& options) {
  return [clean = options.clean_text, space_out_han = options.space_out_han,
          strip_accents = options.strip_accents.value_or(options.lowercase),
          lowercase = options.lowercase](std::string_view text) {
    std::string result = clean_for_bert(text, clean, space_out_han);
    if (strip_accents) {
      result = without(to_normal_form(result, /*compatibility=*/false, /*composed=*/false),
                       is_nonspacing_mark);
    }
    return lowercase ? to_lower(result) : result;
  };
}

std::vector<Normalizer> read_normalizers(const Json& part) {
  std::vector<Normalizer> normalizers;
  for (const Json& stage : list_stages(part, "normalizers")) {
    normalizers.push_back(read_normalizer(stage));
  }
  return normalizers;
}

std::string normalize(std::string_view text, std::span<const Normalizer> normalizers) {
  std::string result(text);
  for (const Normalizer& normalizer : normalizers) {
    result = normalizer(result);
    check_growth(result.size(), text.size());
  }
  return result;
}

}  // namespace treadle::tokenizers
