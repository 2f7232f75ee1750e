#include "text/tokenizers/sentencepiece_model.h"

#include <cmath>
#include <cstring>
#include <optional>

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/elements.h"
#include "formats/json_size.h"
#include "text/tokenizers/vocabulary.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

// Reads one message in the wire format of Protocol Buffers.
class Message {
 public:
  struct Field {
    uint64_t number = 0;
    uint64_t integer = 0;    // the value, if it is a variable-length integer
    std::string_view bytes;  // the value, if it is anything else
  };

  Message(std::string_view bytes, const std::string& origin) : rest_(bytes), origin_(origin) {}

  std::optional<Field> next() {
    if (rest_.empty()) return std::nullopt;
    const uint64_t tag = take_integer();
    const uint64_t number = tag >> 3;
    switch (tag & 7) {
      case 0:
        return Field{.number = number, .integer = take_integer()};
      case 1:
        return Field{.number = number, .bytes = take(8)};
      case 2:
        return Field{.number = number, .bytes = take(take_integer())};
      case 5:
        return Field{.number = number, .bytes = take(4)};
      default:
        reject();
    }
  }

  [[noreturn]] void reject() const {
    fail<FormatError>("{}: not a SentencePiece model, or a damaged one; download it again",
                      origin_);
  }

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) reject();
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  uint64_t take_integer() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    reject();
  }

  std::string_view rest_;
  const std::string& origin_;
};

// Field numbers, from SentencePiece's schema.
constexpr uint64_t model_piece = 1;
constexpr uint64_t model_trainer = 2;
constexpr uint64_t model_normalizer = 3;
constexpr uint64_t piece_text = 1;
constexpr uint64_t piece_score = 2;
constexpr uint64_t piece_kind = 3;
constexpr uint64_t trainer_algorithm = 3;  // 1 is Unigram
constexpr uint64_t normalizer_character_map = 2;

SentencePieceModel::Piece read_piece(Message message) {
  SentencePieceModel::Piece piece;
  while (const auto field = message.next()) {
    if (field->number == piece_text) piece.text = field->bytes;
    if (field->number == piece_kind) piece.kind = SentencePieceModel::Kind(field->integer);
    if (field->number == piece_score && field->bytes.size() == sizeof(float)) {
      std::memcpy(&piece.score, field->bytes.data(), sizeof(float));
    }
  }
  if (piece.text.empty() || find_invalid_utf8(piece.text) != std::string_view::npos ||
      std::isnan(piece.score)) {
    message.reject();
  }
  return piece;
}

size_t count_pieces(std::string_view bytes, const std::string& origin) {
  size_t count = 0;
  Message message(bytes, origin);
  while (const auto field = message.next()) {
    if (field->number == model_piece && ++count > Vocabulary::max_size) {
      fail<FormatError>("{}: it has more than the limit of {} pieces", origin,
                        Vocabulary::max_size);
    }
  }
  return count;
}

}  // namespace

SentencePieceModel SentencePieceModel::read(const std::filesystem::path& path) {
  const std::shared_ptr<Storage> file = platform::map_file(path);
  check_text_file_size(file->bytes(), path.string());
  return parse(bytes_of(*file), path.string());
}

SentencePieceModel SentencePieceModel::parse(std::string_view bytes, const std::string& origin) {
  SentencePieceModel model;
  model.pieces.reserve(count_pieces(bytes, origin));
  Message message(bytes, origin);
  bool has_normalizer = false;  // it follows the pieces, so a file cut between two of them lacks it
  while (const auto field = message.next()) {
    Message inner(field->bytes, origin);
    if (field->number == model_piece) {
      model.pieces.push_back(read_piece(inner));
    } else if (field->number == model_trainer) {
      while (const auto setting = inner.next()) {
        if (setting->number == trainer_algorithm) model.is_unigram = setting->integer == 1;
      }
    } else if (field->number == model_normalizer) {
      has_normalizer = true;
      while (const auto setting = inner.next()) {
        if (setting->number == normalizer_character_map) model.character_map = setting->bytes;
      }
    }
  }
  if (model.pieces.empty() || !has_normalizer) message.reject();
  return model;
}

}  // namespace treadle::tokenizers
