#include "tasks/tokens/token_model.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/profile/events.h"
#include "core/thread_pool.h"
#include "tasks/monitors.h"

namespace treadle::tokens {
namespace {

// Activations are always float32, so the three kinds of int8 are one.
std::optional<WeightType> type_named(const std::string& name) {
  if (name == "float") return WeightType::float32;
  if (name == "int8_float32" || name == "int8_float16" || name == "int8_bfloat16") {
    return WeightType::int8;
  }
  return weight_type_named(name);
}

// By default a CPU widens 16-bit floats, as CTranslate2 does. Treadle's int4 has other levels than
// AWQ's, and would round those weights twice.
WeightType weight_type_for(const ctranslate2::StoredModel& stored, const LoadSettings& settings) {
  if (const std::optional<WeightType> type = type_named(settings.compute_type)) return *type;
  const WeightType saved = stored.weight_type;
  if (settings.compute_type == "auto" || saved == WeightType::int4) {
    return default_weight_type(settings.device);
  }
  const bool is_narrow_float = saved == WeightType::float16 || saved == WeightType::bfloat16;
  return is_narrow_float && settings.device.is_cpu() ? WeightType::float32 : saved;
}

std::string_view class_name(Kind kind) {
  constexpr std::array names{"Translator",     "Generator",       "Encoder",
                             "models.Whisper", "models.Wav2Vec2", "models.Wav2Vec2Bert"};
  return names.at(static_cast<size_t>(kind));
}

ctranslate2::StoredModel open_as(const ctranslate2::Files& files, Kind kind,
                                 const LoadSettings& settings) {
  refuse_recording();
  check_compute_type(settings.compute_type);
  ctranslate2::StoredModel stored = ctranslate2::open_model(files);
  if (stored.kind != kind) {
    fail<UnsupportedError>("{} holds a model for {}, not for {}", files.origin(),
                           class_name(stored.kind), class_name(kind));
  }
  return stored;
}

ctranslate2::LoadedModel load(const ctranslate2::StoredModel& stored, WeightType type,
                              const LoadSettings& settings) {
  const profile::Stage stage(profile::loading);
  const ThreadLimit limit(settings.threads);
  return ctranslate2::load_model(stored, {.type = type, .device = settings.device});
}

}  // namespace

void check_compute_type(const std::string& name) {
  if (name == "default" || name == "auto" || type_named(name)) return;
  fail<ArgumentError>(
      "the compute type must be default, auto, float32, float16, bfloat16, int16, int8, "
      "int8_float32, int8_float16, int8_bfloat16 or int4, not {}",
      json_quote(name));
}

TokenModel::TokenModel(const ctranslate2::Files& files, Kind kind, const LoadSettings& settings)
    : threads(settings.threads),
      stored(open_as(files, kind, settings)),
      weight_type(weight_type_for(stored, settings)),
      loaded(load(stored, weight_type, settings)),
      scheduler(loaded.model, threads, cache_budget(settings.device)) {}

std::vector<Outcome> TokenModel::run(std::vector<Request> requests, const Monitor& monitor) {
  check_cancelled(monitor);  // there may be no requests
  return scheduler.run(std::move(requests), throwing(monitor));
}

Tokens split_at(std::string_view text, std::string_view separator) {
  Tokens parts;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) parts.emplace_back(text.substr(begin, end - begin));
    begin = end + separator.size();
  }
  return parts;
}

Ids ids_of(const Vocabulary& vocabulary, std::span<const std::string> tokens) {
  Ids ids;
  for (const std::string& token : tokens) ids.push_back(vocabulary.id(token));
  return ids;
}

Ids as_ids(const Vocabulary& vocabulary, const Sequence& sequence) {
  if (const Ids* ids = std::get_if<Ids>(&sequence)) return *ids;
  return ids_of(vocabulary, std::get<Tokens>(sequence));
}

Tokens tokens_of(const Vocabulary& vocabulary, std::span<const int32_t> ids) {
  Tokens tokens;
  for (const int32_t id : ids) tokens.emplace_back(vocabulary.token(id));
  return tokens;
}

}  // namespace treadle::tokens
