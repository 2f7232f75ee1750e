#include "decoding/forced_pass.h"

#include <algorithm>

#include "core/errors.h"
#include "core/profile/events.h"
#include "decoding/request_checks.h"
#include "ops/rows.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle {
namespace {

std::vector<float> probabilities_of(std::span<const int32_t> tokens, const Tensor& logits,
                                    int32_t among) {
  std::vector<int32_t> columns;
  for (const int32_t token : tokens) columns.push_back(token < among ? token : 0);
  std::vector<float> probabilities = read_columns(softmax(slice(logits, 1, 0, among)), columns);
  for (size_t index = 0; index < tokens.size(); ++index) {
    if (tokens[index] >= among) probabilities[index] = 0;
  }
  return probabilities;
}

}  // namespace

ForcedPass forced_pass(const Model& model, const Memory& memory, std::span<const int32_t> tokens,
                       std::vector<HeadIndex> heads, std::optional<int32_t> among) {
  const ModelSpec& spec = model.spec;
  if (tokens.size() < 2 || std::ssize(tokens) > spec.max_positions) {
    fail<ArgumentError>("the decoder takes 2 to {} tokens, not {}", spec.max_positions,
                        tokens.size());
  }
  check_heads(heads, spec);

  const profile::Stage stage("align");
  std::ranges::sort(heads);
  const auto scope = model.use_stream();
  const Tensor scores = Tensor::empty({std::ssize(heads), std::ssize(tokens), memory.length()},
                                      DType::float32, model.device);
  const CrossAttentionProbe probe{std::move(heads), scores};
  Step step = model.new_step();
  step.probe = &probe;
  KvCache cache;
  step.add_continuation(tokens, cache, &memory);
  const Tensor logits = model.head(slice(model.decoder(step), 0, 0, step.rows() - 1));
  return {to_device(scores, {}),
          probabilities_of(tokens.subspan(1), logits, among.value_or(logits.size(1)))};
}

}  // namespace treadle
