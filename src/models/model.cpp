#include "models/model.h"

#include <array>

#include "core/errors.h"
#include "core/profile/events.h"
#include "treadle/values.h"

namespace treadle {
namespace {

Step step_of(const Model& model, std::span<const std::span<const int32_t>> sequences) {
  Step step{.layout = {.dtype = model.encoder_page_dtype}};
  for (const std::span<const int32_t> tokens : sequences) {
    step.tokens.insert(step.tokens.end(), tokens.begin(), tokens.end());
    step.add_sequence(std::ssize(tokens));
  }
  return step;
}

std::vector<Memory> memories_of(const Model& model, const Tensor& states,
                                std::span<const int64_t> lengths) {
  std::vector<Memory> memories(lengths.size());
  std::vector<KvSpan> spans;
  int64_t row = 0;
  for (size_t index = 0; index < lengths.size(); row += lengths[index++]) {
    memories[index].grow(lengths[index], model.cache_layout, model.device);
    spans.push_back(memories[index].span(row, lengths[index], 0));
  }
  for (const TransformerLayer& layer : model.decoder.layers) {
    if (layer.cross_attention) layer.cross_attention->remember(states, model.cache_layout, spans);
  }
  return memories;
}

}  // namespace

std::string_view name_of(Task task) {
  constexpr std::array names{"translate", "generate", "transcribe", "embed"};
  return names[static_cast<size_t>(task)];
}

std::optional<StreamScope> Model::use_stream() const {
  if (!stream) return std::nullopt;
  return std::optional<StreamScope>(std::in_place, *stream);
}

Step Model::new_step() const {
  return {.layout = cache_layout, .state_size = state_size, .cache_memory = CacheMemory(device)};
}

Tensor Model::encode(std::span<const std::span<const int32_t>> sequences) const {
  const profile::Stage stage("encode");
  return encoder(step_of(*this, sequences));
}

std::vector<Memory> Model::remember(std::span<const std::span<const int32_t>> sources) const {
  const profile::Stage stage("encode");
  const Step step = step_of(*this, sources);
  return memories_of(*this, encoder(step), step.lengths);
}

Memory Model::remember_audio(const Tensor& features) const {
  const Shape expected{2 * spec.audio_positions, spec.mel_bins};
  if (features.shape() != expected) {
    fail<ArgumentError>("the model takes audio features of shape {}, not {}", to_string(expected),
                        to_string(features.shape()));
  }
  const profile::Stage stage("encode");
  const auto scope = use_stream();
  Tensor x = to_device(features, device);
  for (int64_t index = 0; index < std::ssize(stem); ++index) {
    x = conv1d(x, stem[index].weight, {.stride = index + 1, .padding = 1},
               {.bias = stem[index].bias, .activation = Activation::gelu});
  }
  Step step = step_of(*this, {});
  step.add_sequence(x.size(0));
  return memories_of(*this, encoder(std::move(x), step), step.lengths).front();
}

}  // namespace treadle
