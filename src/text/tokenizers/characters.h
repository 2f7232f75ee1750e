#pragma once

#include <string>
#include <string_view>

namespace treadle::tokenizers {

// SentencePiece's sign for a space.
inline constexpr std::string_view space_sign = "\u2581";

// The classes by which Hugging Face's tokenizers clean and split text.
bool is_control(char32_t code);  // format and private-use characters too
bool is_han(char32_t code);
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_number(char32_t code);
bool is_punctuation(char32_t code);  // every ASCII symbol too

// Byte-level vocabularies spell each byte as one visible character.
std::string spell_bytes(std::string_view bytes);
// The reverse. A token with any other character, as an added one may have, stands for itself.
std::string unspell_bytes(std::string_view token);

// Vocabularies with byte fallback have a token for each byte, such as <0x0A>.
std::string byte_token(char byte);

}  // namespace treadle::tokenizers
