#include "tasks/speech/whisper/model.h"

#include <algorithm>

#include "audio/mel.h"
#include "audio/units.h"
#include "core/errors.h"
#include "core/thread_pool.h"
#include "decoding/request_checks.h"
#include "tasks/speech/whisper/segments.h"

namespace treadle {
namespace {

void check_sizes(const Runtime& runtime) {
  constexpr int64_t least_positions = 16;
  constexpr int64_t max_mel_bins = 256;
  const ModelSpec& spec = runtime.model.spec;
  if (spec.audio_positions * frames_per_step != window_frames) {
    runtime.config["max_source_positions"].reject("must be 1500, for windows of 30 seconds");
  }
  if (spec.mel_bins > max_mel_bins) {
    runtime.config["num_mel_bins"].reject(fmt::format("must be at most {}", max_mel_bins));
  }
  if (spec.max_positions < least_positions) {
    runtime.config["max_target_positions"].reject(
        fmt::format("must be at least {}", least_positions));
  }
}

// English-only models have the language tokens too, but were never trained on them.
std::map<std::string, int32_t> find_languages(const Runtime& runtime, const ControlTokens& tokens) {
  constexpr int64_t english_only_vocabulary = 51864;
  const bool by_size = runtime.model.spec.vocabulary_size != english_only_vocabulary;
  std::map<std::string, int32_t> languages;
  if (!runtime.generation.json["is_multilingual"].value_or(by_size)) return languages;
  for (int32_t id = tokens.start + 1; id < tokens.translate; ++id) {
    const std::string name = runtime.tokenizer.id_to_token(id).value_or("");
    if (name.size() > 4) languages.emplace(name.substr(2, name.size() - 4), id);  // <|de|>
  }
  return languages;
}

// The middle layers follow the audio best. Few are taken, because each head's scores are kept.
std::vector<HeadIndex> default_alignment_heads(const ModelSpec& spec) {
  constexpr int64_t most_layers = 4;
  const auto first = static_cast<int32_t>(spec.decoder_layers / 2);
  std::vector<HeadIndex> heads;
  for (int32_t layer = first; layer < std::min(spec.decoder_layers, first + most_layers); ++layer) {
    for (int32_t head = 0; head < spec.heads; ++head) heads.push_back({layer, head});
  }
  return heads;
}

// Returns what is wrong with the list, if anything.
std::string read_alignment_heads(const Json& list, const ModelSpec& spec,
                                 std::vector<HeadIndex>& heads) {
  for (const Json& entry : list.elements()) {
    const std::vector<int32_t> pair = entry.as_vector<int32_t>();
    if (pair.size() != 2 || !decoder_has({pair[0], pair[1]}, spec)) {
      return fmt::format("holds {}, but the decoder has {} layers of {} heads", entry.dump(),
                         spec.decoder_layers, spec.heads);
    }
    const HeadIndex head{pair[0], pair[1]};
    if (std::ranges::find(heads, head) == heads.end()) heads.push_back(head);
  }
  return heads.empty() ? "is missing" : "";
}

}  // namespace

WhisperModel::WhisperModel(const FoundModel& found, const std::string& name,
                           const ModelOptions& options, Device device)
    : runtime(found, name, options, device),
      tokens(find_control_tokens(
          runtime.folder.string(), runtime.model.spec,
          [&](std::string_view token) { return runtime.tokenizer.token_to_id(token); })),
      languages(find_languages(runtime, tokens)) {
  check_sizes(runtime);
  const Json& json = runtime.generation.json;
  const ModelSpec& spec = runtime.model.spec;
  const std::string fault = read_alignment_heads(json["alignment_heads"], spec, alignment_heads);
  if (fault.empty()) return;
  alignment_heads = default_alignment_heads(spec);
  alignment_warning = fmt::format(
      "{}: \"alignment_heads\" {}; word times come from default heads, and may be rough",
      json.origin(), fault);
}

std::vector<int32_t> WhisperModel::task_tokens(const std::string& language, SpeechTask task,
                                               bool timestamps) const {
  std::vector<int32_t> prompt{tokens.start};
  if (!languages.empty()) {
    prompt.push_back(languages.at(language));
    prompt.push_back(task == SpeechTask::translate ? tokens.translate : tokens.transcribe);
  }
  if (!timestamps) prompt.push_back(tokens.no_timestamps);
  return prompt;
}

std::string WhisperModel::text_of(std::span<const int32_t> ids) const {
  std::vector<int32_t> text(ids.begin(), ids.end());
  std::erase_if(text, [&](int32_t id) { return id >= tokens.end; });
  return runtime.tokenizer.decode(text);
}

Memory WhisperModel::listen(std::span<const float> samples) const {
  refuse_recording();
  const ThreadLimit limit(runtime.threads);
  return runtime.model.remember_audio(log_mel_features(samples, runtime.model.spec.mel_bins));
}

}  // namespace treadle
