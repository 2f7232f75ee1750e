#include "text/tokenizers/growth.h"

#include "core/errors.h"

namespace treadle::tokenizers {

void fail_on_growth(size_t given) {
  fail<FormatError>(
      "the tokenizer's stages make a text of {} bytes more than {} times as long, which is the "
      "limit; its files may be damaged",
      given, max_growth);
}

}  // namespace treadle::tokenizers
