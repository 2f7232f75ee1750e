#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "formats/json.h"
#include "text/tokenizers/pattern.h"
#include "text/tokenizers/splitters.h"

namespace treadle::tokenizers {

using PieceVisitor = FunctionRef<void(std::string_view piece)>;

// One stage on the way from tokens to text. It is called with each piece in turn, then once with
// null for the end, and passes on whatever it is sure of. Stages keep state, so each decoding works
// on its own copies. The first stage gets tokens; what leaves the last is joined into the text.
using Decoder = std::function<void(const std::string_view* piece, PieceVisitor pass_on)>;

// These get whole tokens.
Decoder byte_level_decoder();
Decoder byte_fallback_decoder();
Decoder metaspace_decoder(const Metaspace& options);
Decoder word_piece_decoder(std::string continuing_prefix = "##", bool tidy = true);

// Replaces matches that lie within one piece.
Decoder piece_replacer(Pattern pattern, std::string content);

// These get the text, cut anywhere between characters.
Decoder text_replacer(std::string literal, std::string content);
Decoder start_stripper(std::string character, int64_t max_count);
Decoder text_trimmer();
// Takes the spaces out of "it 's", "yes ," and the like.
std::vector<Decoder> space_cleaners();

// From the "decoder" of tokenizer.json.
std::vector<Decoder> read_decoders(const Json& part);

}  // namespace treadle::tokenizers
