#pragma once

// Tokenizers for models that bring their own list of tokens, and number them by it.

#include <cstdint>
#include <filesystem>

#include "text/tokenizers/segmenters.h"
#include "treadle/tokenizer.h"

namespace treadle {

struct ModelTokens {
  struct Side {
    tokenizers::SharedVocabulary vocabulary;
    int32_t unknown_id = 0;
    int32_t begin_id = 0;
    int32_t end_id = 0;
  };

  Side source;
  Side target;  // the same, unless the model translates between two vocabularies
  bool translates = false;
  // What a translation's source must have around it.
  bool add_begin = false;
  bool add_end = false;

  // A tokenizer that cuts text as the files say, and gives each piece the model's id for it, or the
  // unknown token's. `location` is a SentencePiece model, or a folder with one, with one for each
  // side, or with any tokenizer of Transformers. One that has little in common with the model's
  // tokens is an ArgumentError.
  Tokenizer fit(const std::filesystem::path& location) const;
};

// Whether the folder holds what `ModelTokens::fit` reads.
bool has_tokenizer_files(const std::filesystem::path& folder);
// Whether `location` is taken as SentencePiece models alone, which add no special tokens.
bool has_bare_pieces(const std::filesystem::path& location, bool translates);

}  // namespace treadle
