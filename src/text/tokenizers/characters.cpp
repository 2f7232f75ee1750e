#include "text/tokenizers/characters.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

// Hugging Face's tokenizers take categories from Unicode 8, and these have been changed since.
utf8proc_category_t category_in_unicode_8(char32_t code) {
  switch (code) {
    case 0x166D:
    case 0x111C9:
      return UTF8PROC_CATEGORY_PO;
    case 0x1734:
    case 0x1171E:
      return UTF8PROC_CATEGORY_MN;
    case 0x1885:
    case 0x1886:
      return UTF8PROC_CATEGORY_LO;
    case 0x1CF2:
    case 0x1CF3:
    case 0xA9BD:
      return UTF8PROC_CATEGORY_MC;
    default:
      return utf8proc_category(static_cast<int32_t>(code));
  }
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = category_in_unicode_8(code);
  return category >= first && category <= last;
}

// Visible Latin-1 bytes stand for themselves, and the other 68 are numbered from U+0100.
struct ByteAlphabet {
  std::array<char32_t, 256> code_of_byte{};
  std::array<int, 256 + 68> byte_of_code{};  // negative for a character that is not in use

  constexpr ByteAlphabet() {
    byte_of_code.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of_byte[byte] = visible ? byte : spare++;
      byte_of_code[code_of_byte[byte]] = byte;
    }
  }
};
constexpr ByteAlphabet alphabet;

}  // namespace

bool is_control(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_han(char32_t code) {
  static constexpr std::array<std::pair<char32_t, char32_t>, 7> blocks = {{{0x3400, 0x4DBF},
                                                                           {0x4E00, 0x9FFF},
                                                                           {0xF900, 0xFAFF},
                                                                           {0x20000, 0x2A6DF},
                                                                           {0x2A700, 0x2B81F},
                                                                           {0x2B920, 0x2CEAF},
                                                                           {0x2F800, 0x2FA1F}}};
  return code >= blocks[0].first && std::ranges::any_of(blocks, [code](const auto& block) {
           return code >= block.first && code <= block.second;
         });
}

bool is_mark(char32_t code) {
  if (code == 0x1885 || code == 0x1886) return true;  // for this class alone, they use Unicode 9
  return has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool is_nonspacing_mark(char32_t code) {
  return category_in_unicode_8(code) == UTF8PROC_CATEGORY_MN;
}

bool is_number(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_punctuation(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_PC,
                      code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

std::string spell_bytes(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes)
    append_utf8(text, alphabet.code_of_byte[static_cast<uint8_t>(byte)]);
  return text;
}

std::string unspell_bytes(std::string_view token) {
  std::string bytes;
  for (const char32_t code : Characters(token)) {
    if (code >= alphabet.byte_of_code.size() || alphabet.byte_of_code[code] < 0) {
      return std::string(token);
    }
    bytes += static_cast<char>(alphabet.byte_of_code[code]);
  }
  return bytes;
}

std::string byte_token(char byte) {
  return fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte));
}

}  // namespace treadle::tokenizers
