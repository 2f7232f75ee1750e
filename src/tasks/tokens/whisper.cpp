#include "tasks/tokens/whisper.h"

#include <algorithm>

#include "core/errors.h"
#include "core/thread_pool.h"
#include "decoding/forced_pass.h"
#include "decoding/request_checks.h"
#include "tasks/monitors.h"
#include "tasks/prompts.h"
#include "tasks/speech/whisper/control_tokens.h"
#include "tasks/speech/whisper/segments.h"
#include "tasks/tokens/encoding.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle::tokens {
namespace {

ControlTokens control_tokens(const TokenModel& model) {
  return find_control_tokens(model.stored.file.origin, model.model().spec,
                             [&](std::string_view name) { return model.vocabulary().find(name); });
}

void require_one_each(const Heard& heard, size_t count, std::string_view what) {
  if (count == heard.windows.size()) return;
  fail<ArgumentError>("the features have {} windows, but there are {} {}", heard.windows.size(),
                      count, what);
}

SearchOptions speech_search(const TokenModel& model, const Options& options) {
  SearchOptions search = search_options(model, options);
  search.end_token_in_length = false;
  Ids& suppressed = search.suppress_tokens;
  for (const int32_t id : options.suppress_tokens) {
    const Ids& usual = model.stored.suppress_ids;
    if (id >= 0) suppressed.push_back(id);
    if (id == -1) suppressed.insert(suppressed.end(), usual.begin(), usual.end());
  }
  if (options.suppress_blank) search.begin_suppress_tokens = model.stored.suppress_ids_begin;
  return search;
}

void set_prompt(const Ids& ids, const ControlTokens& control, const Options& options, size_t index,
                Request& request) {
  const auto start = std::ranges::find(ids, control.start);
  if (start == ids.end()) {
    fail<ArgumentError>("the prompt of input {} lacks <|startoftranscript|>", index + 1);
  }
  const auto text = std::find_if(start, ids.end(), [&](int32_t id) {
    return id < control.start || id > control.no_timestamps;
  });
  request.prompt.assign(ids.begin(), text);
  request.prefix.assign(text, ids.end());
  if (options.return_no_speech_prob) request.logits_at = {start - ids.begin()};

  const int64_t room = std::min<int64_t>(options.max_length / 2,
                                         options.max_length - std::ssize(request.prompt) + 1);
  if (room < 1) {
    fail<ArgumentError>("the prompt of input {} has {} tokens, which leave none of max_length, {}",
                        index + 1, request.prompt.size(), options.max_length);
  }
  request.search.max_new_tokens = room;
  if (request.prompt.back() == control.no_timestamps) return;
  request.search.timestamps = TimestampRules{.first_timestamp = control.first_timestamp,
                                             .no_timestamps = control.no_timestamps,
                                             .max_initial = options.max_initial_timestamp_index};
}

void check_alignment_heads(const TokenModel& model) {
  const ModelSpec& spec = model.model().spec;
  const int64_t count = std::ssize(model.stored.alignment_heads);
  if (count == 0 || count > spec.decoder_layers * spec.heads) {
    fail<FormatError>("{}: the model's config.json must list 1 to {} \"alignment_heads\", not {}",
                      model.stored.file.origin, spec.decoder_layers * spec.heads, count);
  }
  for (const auto [layer, head] : model.stored.alignment_heads) {
    if (decoder_has({layer, head}, spec)) continue;
    fail<FormatError>(
        "{}: \"alignment_heads\" in the model's config.json holds [{}, {}], but the decoder has {} "
        "layers of {} heads",
        model.stored.file.origin, layer, head, spec.decoder_layers, spec.heads);
  }
}

}  // namespace

Heard listen(const TokenModel& model, const Tensor& features, const Monitor& monitor) {
  refuse_recording();
  check_features(features);
  const Model& whisper = model.model();
  const bool is_encoded =
      features.size(2) == whisper.spec.width && features.size(1) != whisper.spec.mel_bins;
  const Tensor states = is_encoded ? features : encode_audio(model, features, monitor);
  const ThreadLimit limit(model.threads);
  Heard heard;
  for (int64_t index = 0; index < states.size(0); ++index) {
    check_cancelled(monitor);
    const Tensor window = select(states, 0, index);
    heard.windows.push_back(whisper.remember_states(
        window.dtype() == DType::float32 ? window : astype(window, DType::float32)));
  }
  return heard;
}

int64_t count_languages(const TokenModel& model) {
  const ControlTokens control = control_tokens(model);
  return control.translate - control.start - 1;
}

std::vector<Hypotheses> transcribe(TokenModel& model, const Heard& heard,
                                   std::span<const Sequence> prompts, const Options& options,
                                   const Monitor& monitor) {
  require_one_each(heard, prompts.size(), "prompts");
  const ControlTokens control = control_tokens(model);
  const SearchOptions search = speech_search(model, options);
  std::vector<Request> requests;
  for (size_t index = 0; index < prompts.size(); ++index) {
    Request& request = requests.emplace_back(request_for(model, options, search, index));
    request.memory = heard.windows[index];
    set_prompt(as_ids(model.vocabulary(), prompts[index]), control, options, index, request);
  }
  std::vector<Hypotheses> results;
  for (const Outcome& outcome : model.run(std::move(requests), monitor)) {
    results.push_back(hypotheses_of(model, options, search, outcome));
    if (!options.return_no_speech_prob) continue;
    results.back().no_speech_prob = probability_of(control.no_speech, outcome.logits);
  }
  return results;
}

std::vector<Languages> detect_language(TokenModel& model, const Heard& heard,
                                       const Monitor& monitor) {
  const Ids& ids = model.stored.language_ids;
  if (ids.empty()) {
    fail<FormatError>("{}: the model's config.json lists no \"lang_ids\"",
                      model.stored.file.origin);
  }
  Request request{.prompt = {control_tokens(model).start}, .logits_at = {0}};
  std::vector<Request> requests;
  for (const Memory& window : heard.windows) requests.emplace_back(request).memory = window;

  std::vector<Languages> results;
  for (const Outcome& outcome : read_prompts(model.scheduler, std::move(requests), monitor)) {
    std::vector<float> logits;
    for (const int32_t id : ids) logits.push_back(outcome.logits.data<float>()[id]);
    const Tensor shares = softmax(Tensor::of(logits, {1, std::ssize(ids)}));
    Languages& languages = results.emplace_back();
    for (const int32_t id : ids) {
      languages.emplace_back(model.vocabulary().token(id), shares.data<float>()[languages.size()]);
    }
    std::ranges::sort(languages, [](const auto& left, const auto& right) {
      return left.second != right.second ? left.second > right.second : left.first < right.first;
    });
  }
  return results;
}

std::vector<Alignment> align(const TokenModel& model, const Heard& heard, const Ids& start,
                             std::span<const Ids> texts, std::span<const int64_t> frames,
                             int filter_width, const Monitor& monitor) {
  refuse_recording();
  require_one_each(heard, texts.size(), "texts");
  require_one_each(heard, frames.size(), "counts of frames");
  check_alignment_heads(model);
  const ControlTokens control = control_tokens(model);
  const ThreadLimit limit(model.threads);
  // A token's row is the one that predicts it.
  const int64_t first_row = std::ssize(start);
  std::vector<Alignment> results;
  for (size_t index = 0; index < texts.size(); ++index) {
    check_cancelled(monitor);
    const Memory& window = heard.windows[index];
    Ids ids = start;
    ids.push_back(control.no_timestamps);
    ids.insert(ids.end(), texts[index].begin(), texts[index].end());
    ids.push_back(control.end);
    const ForcedPass pass =
        forced_pass(model.model(), window, ids, model.stored.alignment_heads, control.end);
    const int64_t steps = std::min(frames[index] / frames_per_step, window.length());
    results.push_back({alignment_path(slice(pass.scores, 2, 0, steps), first_row,
                                      std::ssize(ids) - 1, filter_width),
                       {pass.probabilities.begin() + first_row, pass.probabilities.end() - 1}});
  }
  return results;
}

}  // namespace treadle::tokens
