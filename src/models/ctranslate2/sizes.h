#pragma once

// A model's sizes, which a model.bin gives only through the shapes of its weights.

#include <cstdint>
#include <string>
#include <vector>

#include "models/ctranslate2/stored_model.h"

namespace treadle::ctranslate2 {

inline constexpr int64_t max_layers = 1024;

// In these, `stack` is "encoder" or "decoder".
std::string layer_scope(const std::string& stack, int64_t index);
int64_t count_layers(const ModelFile& file, const std::string& stack);
int64_t count_heads(const ModelFile& file, const std::string& stack);
int64_t stack_width(const StoredModel& stored, const std::string& stack);
// Whether attention tells positions apart, so that none are added to the embeddings.
bool has_relative_positions(const ModelFile& file, const std::string& stack);

// The scopes of the encoder's token tables, one for each factor.
std::vector<std::string> factor_scopes(const ModelFile& file);

// From its file and its kind.
ModelSpec describe(const StoredModel& stored);

}  // namespace treadle::ctranslate2
