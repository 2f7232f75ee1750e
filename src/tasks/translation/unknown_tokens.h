#pragma once

#include <string>

#include "tasks/translation/source_encoder.h"
#include "treadle/result.h"

namespace treadle {

// Puts in place of each unknown token of a translation the piece of the source's text that it
// attended to most.
class UnknownReplacer {
 public:
  static constexpr size_t max_source_bytes = 8192;

  // Throws an ArgumentError if the model has no unknown token.
  explicit UnknownReplacer(const Runtime& runtime);

  // Rewrites the text of a result that has its attention. Throws an ArgumentError if there is
  // something to replace, and the source is longer than the limit.
  void apply_to(Result& result, const Source& source) const;

 private:
  const Tokenizer& tokenizer_;
  int32_t unknown_;
};

}  // namespace treadle
