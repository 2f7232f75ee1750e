#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/ctranslate2/weight_reader.h"
#include "models/rotary.h"

namespace treadle::ctranslate2 {

// Loads the attention of one stack's layers, in their order, and gathers what they share.
class AttentionLoader {
 public:
  // `stack` is "encoder" or "decoder".
  AttentionLoader(WeightReader& reader, std::string stack, int64_t width);

  SelfAttention self_attention(int64_t layer);
  // A layer's, which is stored apart or with its self-attention, `own`.
  CrossAttention cross_attention(const SelfAttention& own);
  // Sets the stack's rotaries, relative bias and slopes, once it has its layers.
  void finish(Transformer& stack);

 private:
  // `with_keys` if its first matrix projects the keys and values too.
  AttentionShape read_shape(const std::string& scope, bool with_keys);
  AttentionWindow read_window(const std::string& scope);
  std::optional<RelativeTables> read_relative_tables(const std::string& scope, int64_t head_size);
  // Sets the layer's rotary, and returns how many neighbouring elements of a head it turns.
  int64_t choose_rotary(const std::string& scope, SelfAttention& attention);
  Tensor read_relative_bias(int64_t layers);

  WeightReader& reader_;
  std::string stack_;
  int64_t width_;
  int64_t heads_;
  // As with checkpoints, an encoder-decoder's attention is kept out of int4.
  bool sensitive_;
  std::vector<RotarySettings> rotaries_;
};

}  // namespace treadle::ctranslate2
