#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "text/tokenizers/vocabulary.h"

namespace treadle {

// What each output of a CTC model writes.
class Alphabet {
 public:
  // From the folder's vocab.json and the tokenizer's settings.
  Alphabet(const std::filesystem::path& folder, int64_t outputs);
  // From tokens alone, whose special ones have the usual names.
  Alphabet(const tokenizers::Vocabulary& vocabulary, int64_t outputs);

  // Nothing for the blank and the start and end tokens, and a space for the one that parts words.
  const std::string& text(int32_t id) const { return texts_[id]; }

 private:
  std::vector<std::string> texts_;
};

}  // namespace treadle
