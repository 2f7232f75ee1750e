#pragma once

#include "backends/gpu/per_device.h"
#include "core/backend.h"

namespace treadle::gpu {

// Each kernel is defined in the folder named for its family.
class GpuBackend final : public Backend {
 public:
  using Backend::Backend;

  PackedWeight adopt(const PackedWeight& weight) const override;
  void linear(const LinearArgs& args) const override;
  void embedding(const PackedView& table, const int32_t* ids, float scale,
                 OutputRows output) const override;

  bool converts_float16() const override { return true; }
  void store_keys_values(InputRows keys, InputRows values, const KvView& cache) const override;
  void attention(const AttentionArgs& args) const override;
  void rotary_angles(const int32_t* positions, const float* frequencies, float magnitude,
                     OutputRows angles) const override;
  void rotate(InputRows heads, int64_t head_size, InputRows angles,
              OutputRows output) const override;

  void norm(const NormArgs& args) const override;
  void softmax(InputRows input, bool logarithm, OutputRows output) const override;
  void pool(InputRows input, std::span<const int64_t> lengths, Pooling pooling,
            OutputRows output) const override;
  void choose_tokens(OutputRows logits, std::span<const TokenRules> rules,
                     std::span<TokenChoice> choices) const override;

  void take_rows(InputRows input, const int32_t* indices, OutputRows output) const override;
};

}  // namespace treadle::gpu
