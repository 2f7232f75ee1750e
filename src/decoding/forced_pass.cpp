#include "decoding/forced_pass.h"

#include <algorithm>

#include "core/errors.h"
#include "core/profile/events.h"

namespace treadle {

ForcedPass forced_pass(const Model& model, const Memory& memory, std::span<const int32_t> tokens,
                       std::vector<HeadIndex> heads) {
  const ModelSpec& spec = model.spec;
  if (tokens.empty() || std::ssize(tokens) > spec.max_positions) {
    fail<ArgumentError>("the decoder takes 1 to {} tokens, not {}", spec.max_positions,
                        tokens.size());
  }
  for (const auto [layer, head] : heads) {
    if (layer < 0 || layer >= spec.decoder_layers || head < 0 || head >= spec.heads) {
      fail<ArgumentError>("head [{}, {}] is outside a decoder of {} layers with {} heads", layer,
                          head, spec.decoder_layers, spec.heads);
    }
  }
  const profile::Stage stage("align");
  std::ranges::sort(heads);
  const Tensor scores = Tensor::empty({std::ssize(heads), std::ssize(tokens), memory.length()});
  const CrossAttentionProbe probe{std::move(heads), scores};
  Step step{.layout = model.cache_layout, .probe = &probe};
  KvCache cache;
  step.add_continuation(tokens, cache, &memory);
  return {scores, model.head(model.decoder(step))};
}

}  // namespace treadle
