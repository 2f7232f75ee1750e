#pragma once

// A parsed value takes up to 48 bytes, however short its text, so a limit on a text's bytes isn't
// enough to bound its memory.

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/json.h"

namespace treadle {

// The largest vocabularies have about three million values in their tokenizer.json.
inline constexpr int64_t max_json_file_values = int64_t{1} << 22;
// In a safetensors header, and in MessagePack.
inline constexpr int64_t max_json_text_values = int64_t{1} << 21;
inline constexpr int64_t max_json_string_bytes = int64_t{16} << 20;
// The parser keeps all the text since its last string or number, and for a syntax error spells it
// out in up to 30 times the memory.
inline constexpr int64_t max_json_stretch_bytes = int64_t{4} << 20;

// Throws a FormatError for too many values, or too long a string or stretch. It allocates nothing,
// and leaves the syntax to the parser.
void check_json_size(std::string_view text, int64_t max_values, const std::string& origin);

// Parses the contents of a file, within the limits for one.
Json parse_json_file(std::string_view text, std::string origin);

// Throws a FormatError for a config or a vocabulary of more than `Json::max_file_bytes`.
void check_text_file_size(int64_t bytes, const std::string& origin);

}  // namespace treadle
