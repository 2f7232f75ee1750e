#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"

namespace treadle::tokenizers {

// Rewrites text before it is split.
using Normalizer = std::function<std::string(std::string_view text)>;

struct BertNormalization {
  bool clean_text = true;
  bool space_out_han = true;
  Json strip_accents;  // null to follow `lowercase`
  bool lowercase = true;
};
Normalizer bert_normalizer(const BertNormalization& options);

// From the "normalizer" of tokenizer.json.
std::vector<Normalizer> read_normalizers(const Json& part);

std::string normalize(std::string_view text, std::span<const Normalizer> normalizers);

}  // namespace treadle::tokenizers
