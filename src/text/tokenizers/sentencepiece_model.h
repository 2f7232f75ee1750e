#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::tokenizers {

// The parts of a SentencePiece model that Transformers builds its tokenizers from. The library's
// own interface gives neither the character map nor the kind of each piece.
struct SentencePieceModel {
  enum class Kind { normal = 1, unknown, control, user_defined, unused, byte };
  struct Piece {
    std::string text;
    float score = 0;
    Kind kind = Kind::normal;
  };

  std::vector<Piece> pieces;
  std::string character_map;
  bool is_unigram = true;

  // `origin` names the file in errors.
  static SentencePieceModel parse(std::string_view bytes, const std::string& origin);
  static SentencePieceModel read(const std::filesystem::path& path);
};

}  // namespace treadle::tokenizers
