#include "text/sentences.h"

#include <utf8proc.h>

#include <algorithm>
#include <string>

#include "text/unicode.h"

namespace treadle {
namespace {

// In lower case, from English, German, French, Spanish and Russian. Those that often end a
// sentence, such as "etc", are left out: the next word's case decides for them.
constexpr std::string_view abbreviations =
    " mr mrs ms messrs dr prof sr jr st mt ft gen gov sen rep rev hon capt col lt sgt maj cpl adm"
    " pres supt det insp vs cf approx dept univ ave blvd inc ltd corp co bros"
    " bzw ca evtl ggf inkl sog vgl hr fr nr str abs bspw mio mrd dipl"
    " mme mlle mm env sra srta dra ud uds ул гг проф стр ";
// These are also words, or end sentences, so they count only before a number.
constexpr std::string_view abbreviations_before_numbers =
    " no nos art fig figs vol ch sec pp eq tab op est tel"
    " jan feb mar apr jun jul aug sep sept oct nov dec ";

bool is_listed(std::string_view list, std::string_view word) {
  return list.find(" " + to_lower(word) + " ") != std::string_view::npos;
}

bool is_one_of(char32_t code, std::u32string_view codes) {
  return codes.find(code) != std::u32string_view::npos;
}

// These need no space after them.
bool is_wide_stop(char32_t code) {
  return is_one_of(code, U"。！？｡");
}

bool is_stop(char32_t code) {
  return is_one_of(code, U".!?…؟۔।॥։።") || is_wide_stop(code);
}

bool is_closer(char32_t code) {
  return is_one_of(code, U"\"')]}’”“‘»«›‹」』）】》");
}

bool is_opener(char32_t code) {
  return is_one_of(code, U"\"'([{‘“„‚«»‹›¿¡「『（");
}

bool is_digit(char32_t code) {
  return code >= '0' && code <= '9';
}

bool is_cased_letter(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL;
}

std::string_view skip_while(std::string_view text, bool (*test)(char32_t)) {
  while (!text.empty() && test(first_character(text).code)) {
    text.remove_prefix(first_character(text).size);
  }
  return text;
}

// The letters, digits and full stops that `text` ends with.
std::string_view last_word(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty()) {
    const Character character = last_character(rest);
    if (!is_cased_letter(character.code) && !is_digit(character.code) && character.code != '.')
      break;
    rest.remove_suffix(character.size);
  }
  return text.substr(rest.size());
}

// Whether a full stop after `before` belongs to its last word. `next` starts the following word.
bool ends_in_abbreviation(std::string_view before, char32_t next) {
  const std::string_view word = last_word(before);
  if (word.empty()) return false;
  const std::string_view rest = before.substr(0, before.size() - word.size());
  if (std::ranges::all_of(word, is_digit)) {
    // The number of a list's item, or an ordinal as in "am 3. Mai".
    constexpr std::string_view articles = " am im vom zum zur beim der die das dem den des ";
    return is_blank(rest) || (word.size() <= 3 && is_listed(articles, last_word(trim_end(rest))));
  }
  // An initial, or the like of "U.S" and "Ph.D", but not the end of "it's" or "example.io".
  const std::string_view last_part = word.substr(word.rfind('.') + 1);
  if (count_characters(last_part) == 1 && !is_digit(last_part[0])) {
    return !rest.ends_with('\'') && !rest.ends_with("’");
  }
  return is_listed(abbreviations, word) ||
         (is_digit(next) && is_listed(abbreviations_before_numbers, word));
}

// French sets a space before a closing guillemet, and German opens quotations with the same sign.
std::string_view skip_closers(std::string_view text) {
  text = skip_while(text, is_closer);
  constexpr std::string_view guillemet = "»";
  const std::string_view spaced = trim_start(text);
  if (!spaced.starts_with(guillemet)) return text;
  const std::string_view after = spaced.substr(guillemet.size());
  return after.empty() || !is_cased_letter(first_character(after).code) ? after : text;
}

// Whether a sentence ends with `stops` and the quotes or brackets between them and `after`.
bool ends_sentence(std::string_view before, std::string_view stops, std::string_view after) {
  if (is_blank(before)) return false;
  if (is_wide_stop(last_character(stops).code)) {
    return !after.starts_with("と") && !after.starts_with("って");  // these go on from a quotation
  }
  if (after.empty() || !is_space(first_character(after).code)) return false;
  const std::string_view next_word = skip_while(trim_start(after), is_opener);
  if (next_word.empty()) return false;
  const char32_t next = first_character(next_word).code;
  if (utf8proc_category(static_cast<int32_t>(next)) == UTF8PROC_CATEGORY_LL || is_stop(next) ||
      is_one_of(next, U",;:)]")) {
    return false;
  }
  return stops != "." || !ends_in_abbreviation(before, next);
}

}  // namespace

std::vector<std::string_view> split_sentences(std::string_view text) {
  std::vector<std::string_view> sentences;
  text = trim(text);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view at_stops =
        skip_while(rest, [](char32_t code) { return !is_stop(code); });
    if (at_stops.empty()) break;
    const std::string_view after_stops = skip_while(at_stops, is_stop);
    const std::string_view stops = at_stops.substr(0, at_stops.size() - after_stops.size());
    // In Chinese, a quotation may open straight after a stop.
    const bool opens = is_wide_stop(last_character(stops).code) && after_stops.starts_with("“");
    rest = opens ? after_stops : skip_closers(after_stops);
    if (ends_sentence(text.substr(0, text.size() - at_stops.size()), stops, rest)) {
      sentences.push_back(text.substr(0, text.size() - rest.size()));
      text = rest = trim_start(rest);
    }
  }
  if (!text.empty()) sentences.push_back(text);
  return sentences;
}

}  // namespace treadle
