#include "models/model.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/profile/events.h"
#include "models/relay.h"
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

Tensor audio_states(const Model& model, const Tensor& features) {
  const ModelSpec& spec = model.spec;
  if (features.rank() != 2 || features.size(0) < 1 || features.size(0) > 2 * spec.audio_positions ||
      features.size(1) != spec.mel_bins) {
    fail<ArgumentError>("the model takes audio features of shape [1 to {}, {}], not {}",
                        2 * spec.audio_positions, spec.mel_bins, to_string(features.shape()));
  }
  Tensor x = to_device(features, model.device);
  for (int64_t index = 0; index < std::ssize(model.stem); ++index) {
    const Linear& layer = model.stem[index];
    x = conv1d(x, layer.weight, {.stride = index + 1, .padding = 1},
               {.bias = layer.bias, .activation = Activation::gelu});
  }
  Step step = step_of(model, {});
  step.add_sequence(x.size(0));
  return model.encoder(std::move(x), step);
}

}  // namespace

std::string_view name_of(Task task) {
  constexpr std::array names{"translate", "generate", "transcribe", "embed"};
  return names[static_cast<size_t>(task)];
}

std::optional<gpu::StreamScope> Model::use_stream() const {
  if (!stream) return std::nullopt;
  return std::optional<gpu::StreamScope>(std::in_place, *stream);
}

Step Model::new_step() const {
  return {.layout = cache_layout,
          .state_size = state_size,
          .cache_memory = CacheMemory(device, /*logs=*/relay != nullptr)};
}

Tensor Model::decode(const Step& step) const {
  return relay ? relay->run(decoder, step) : decoder(step);
}

int64_t Model::cache_bytes(int64_t positions) const {
  if (spec.recurrent) return state_size * size_of(DType::float32);
  return divide_up(positions, KvLayout::page_positions) * cache_layout.page_bytes();
}

Tensor Model::encode(std::span<const std::span<const int32_t>> sequences,
                     std::span<const int32_t> token_types) const {
  const profile::Stage stage("encode");
  Step step = step_of(*this, sequences);
  step.token_types.assign(token_types.begin(), token_types.end());
  return encoder(step);
}

Tensor Model::encode_audio(const Tensor& features) const {
  const profile::Stage stage("encode");
  const auto scope = use_stream();
  return audio_states(*this, features);
}

std::vector<Memory> Model::memories_of(const Tensor& states,
                                       std::span<const int64_t> lengths) const {
  std::vector<Memory> memories(lengths.size());
  std::vector<KvSpan> spans;
  int64_t row = 0;
  for (size_t index = 0; index < lengths.size(); row += lengths[index++]) {
    memories[index].grow(lengths[index], cache_layout, device);
    spans.push_back(memories[index].span(row, lengths[index], 0));
  }
  for (const TransformerLayer& layer : decoder.layers) {
    if (layer.cross_attention) layer.cross_attention->remember(states, cache_layout, spans);
  }
  return memories;
}

Memory Model::remember_states(const Tensor& states) const {
  const auto scope = use_stream();
  const int64_t length = states.size(0);
  return memories_of(to_device(states, device), {&length, 1}).front();
}

std::vector<Memory> Model::remember(std::span<const std::span<const int32_t>> sources) const {
  const profile::Stage stage("encode");
  const Step step = step_of(*this, sources);
  return memories_of(encoder(step), step.lengths);
}

Memory Model::remember_audio(const Tensor& features) const {
  const Shape expected{2 * spec.audio_positions, spec.mel_bins};
  if (features.shape() != expected) {
    fail<ArgumentError>("the model takes audio features of shape {}, not {}", to_string(expected),
                        to_string(features.shape()));
  }
  const profile::Stage stage("encode");
  const auto scope = use_stream();
  return remember_states(audio_states(*this, features));
}

bool Model::rotates_alike(int64_t length) const {
  return std::ranges::none_of(decoder.rotaries, [&](const Rotary& rotary) {
    return rotary.longer && length > rotary.reach;
  });
}

bool Model::is_outgrown(const KvCache& cache, int64_t length) const {
  return cache.length() > 0 && std::ranges::any_of(decoder.rotaries, [&](const Rotary& rotary) {
           return rotary.restarts && cache.planned_length() <= rotary.reach &&
                  length > rotary.reach;
         });
}

KvCache Model::read_again(std::span<const int32_t> tokens, int64_t length) const {
  constexpr size_t chunk = 512;
  const auto scope = use_stream();
  KvCache cache;
  cache.plan(length);
  for (size_t first = 0; first < tokens.size(); first += chunk) {
    Step step = new_step();
    step.add_continuation(tokens.subspan(first, std::min(chunk, tokens.size() - first)), cache,
                          nullptr);
    decode(step);
  }
  return cache;
}

}  // namespace treadle
