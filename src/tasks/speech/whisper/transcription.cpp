#include "tasks/speech/whisper/transcription.h"

#include <algorithm>

#include "audio/units.h"
#include "core/log.h"
#include "core/thread_pool.h"
#include "tasks/prompts.h"

namespace treadle {
namespace {

// Text that was sampled hotter than this would mislead the next window.
constexpr float hottest_context = 0.5F;

// Windows that are decoded together share each read of the weights, but each holds a large memory.
// On a GPU those take up to half of the cache's budget.
int64_t most_searches(const Runtime& runtime) {
  const Model& model = runtime.model;
  if (model.device.is_cpu()) return 4;
  const int64_t window_bytes = model.cache_bytes(model.spec.audio_positions);
  return std::clamp<int64_t>(runtime.scheduler.max_cache_bytes() / 2 / window_bytes, 1, 32);
}

}  // namespace

WhisperTranscription::WhisperTranscription(std::shared_ptr<WhisperModel> model, Audio audio,
                                           const TranscriptionOptions& options,
                                           const DecodingOptions& decoding, Transcript& transcript)
    : model_(std::move(model)),
      settings_(*model_, options, decoding),
      audio_(std::move(audio)),
      language_(settings_.options.language),
      transcript_(transcript) {
  transcript_.language = language_;
}

std::optional<Segment> WhisperTranscription::take() {
  if (finished_.empty()) return std::nullopt;
  Segment segment = std::move(finished_.front());
  finished_.pop_front();
  return segment;
}

// Does the most urgent piece of work, or else runs the scheduler until there is some.
bool WhisperTranscription::work(const Monitor& monitor) {
  const ThreadLimit limit(model_->runtime.threads);
  if (!cutter_) cutter_.emplace(audio_, settings_.options.skip_silence);
  report_progress(monitor);
  if (windows_.empty() && cutter_->ended()) return false;
  if (!windows_.empty() && windows_.front().result) {
    deliver(windows_.front());
    windows_.pop_front();
  } else if (!advance_searches() && !start_search(monitor)) {
    const auto any_ready = [&] {
      return std::ranges::any_of(
          windows_, [](const Window& window) { return window.search && window.search->ready(); });
    };
    model_->runtime.scheduler.run_until(any_ready, throwing(monitor));
  }
  return true;
}

// Returns whether one finished.
bool WhisperTranscription::advance_searches() {
  for (auto window = windows_.begin(); window != windows_.end(); ++window) {
    if (!window->search || !window->search->ready() || !window->search->advance()) continue;
    window->result =
        read_window(*model_, settings_, window->audio, window->language, *window->search);
    window->search.reset();
    if (std::optional<AudioWindow>& rest = window->result->rest) {
      windows_.insert(std::next(window), {std::move(*rest), window->language});
    }
    return true;
  }
  return false;
}

// Reads on until a window waits, and then starts it. Returns false if there is no room or no audio.
bool WhisperTranscription::start_search(const Monitor& monitor) {
  const TranscriptionOptions& options = settings_.options;
  const int64_t searches = std::ranges::count_if(
      windows_, [](const Window& window) { return window.search.has_value(); });
  if (searches >= (options.condition_on_previous_text ? 1 : most_searches(model_->runtime)))
    return false;

  const auto waiting = std::ranges::find_if(
      windows_, [](const Window& window) { return !window.search && !window.result; });
  if (waiting == windows_.end()) {
    if (cutter_->ended()) return false;
    if (std::optional<AudioWindow> audio = cutter_->advance()) {
      windows_.push_back({std::move(*audio), language_});
    }
    transcript_.duration = cutter_->reader().seconds_read();
    return true;
  }

  Memory memory = model_->listen(waiting->audio.samples);
  if (waiting->language.empty()) waiting->language = detect_language(memory, monitor);
  std::vector<int32_t> prompt = settings_.context(previous_tokens_);
  std::ranges::copy(model_->task_tokens(waiting->language, options.task, options.timestamps),
                    std::back_inserter(prompt));
  waiting->search.emplace(*model_, settings_, waiting->audio.activity, std::move(memory),
                          std::move(prompt));
  return true;
}

// The first window with speech settles the language, so that opening music doesn't.
std::string WhisperTranscription::detect_language(const Memory& memory, const Monitor& monitor) {
  const Tensor logits =
      prompt_logits(model_->runtime.scheduler, {.memory = memory, .prompt = {model_->tokens.start}},
                    {.cancelled = monitor.cancelled});
  const auto likeliest = std::ranges::max_element(model_->languages, {}, [&](const auto& language) {
    return logits.data<float>()[language.second];
  });
  if (probability_of(model_->tokens.no_speech, logits) <= settings_.options.no_speech_threshold) {
    language_ = likeliest->first;
  }
  return likeliest->first;
}

void WhisperTranscription::deliver(Window& window) {
  if (window.result->cut_short) {
    transcript_.finish_reason = FinishReason::length;
    warn("{}: the text from {:.1f} s on was cut short by the limit on tokens",
         cutter_->reader().name(), window.audio.seconds_at(0));
  }
  for (Segment& segment : window.result->segments) {
    transcript_.language = language_.empty() ? window.language : language_;
    if (segment.temperature > hottest_context) {
      previous_tokens_.clear();
    } else if (settings_.options.condition_on_previous_text) {
      std::ranges::copy_if(segment.token_ids, std::back_inserter(previous_tokens_),
                           [&](int32_t token) { return token < model_->tokens.end; });
    }
    finished_.push_back(std::move(segment));
  }
}

void WhisperTranscription::report_progress(const Monitor& monitor) {
  const AudioReader& reader = cutter_->reader();
  const int64_t frame = windows_.empty() ? cutter_->position() : windows_.front().audio.first_frame;
  const double done = std::clamp(seconds_of(frame), 0.0, reader.seconds_read());
  if (!monitor.progress || done <= reported_) return;
  reported_ = done;
  monitor.progress(done, reader.duration());
}

}  // namespace treadle
