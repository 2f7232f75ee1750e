#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "api_error.h"
#include "audio/reader.h"
#include "audio/units.h"
#include "call.h"
#include "form.h"
#include "tasks/speech/compression.h"
#include "text/unicode.h"

namespace treadle::server {
namespace {

constexpr Metric audio_heard{"treadle_audio_seconds_total", "counter",
                             "Audio that was transcribed or translated."};

Audio audio_of(std::string_view file) {
  const auto read = [file](std::span<std::byte> buffer) mutable {
    const size_t count = std::min(file.size(), buffer.size());
    std::memcpy(buffer.data(), file.data(), count);
    file.remove_prefix(count);
    return count;
  };
  return AudioBytes{read, "file"};
}

// A header may lie, and a small file may hold days, so this decodes it: fast, and keeping nothing.
void check_length(std::string_view file, const Call& call) {
  const int most_seconds = call.settings.limits.audio_seconds;
  AudioReader reader(audio_of(file));
  for (std::vector<float> samples;; samples.clear()) {
    call.require_client();
    reader.fill(samples, sample_rate);
    if (std::max(reader.seconds_read(), reader.duration()) > most_seconds) {
      throw ApiError(413,
                     fmt::format("the audio is longer than the limit of {} seconds", most_seconds),
                     "file", "audio_too_long");
    }
    if (reader.ended()) return;
  }
}

std::string_view one_of(std::string_view field, std::string_view value,
                        std::initializer_list<std::string_view> choices) {
  std::string listed;
  for (const std::string_view choice : choices) {
    if (choice == value) return choice;
    listed.append(listed.empty() ? "" : ", ").append(choice);
  }
  reject(field, "{} must be one of {}, not {}", field, listed, shown(value));
}

// As in OpenAI's API, 0 leaves the fallback to higher ones on.
DecodingOptions read_temperature(Form& form) {
  const std::string text = form.text("temperature").value_or("0");
  float value = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  if (end != text.data() + text.size() || std::isnan(value) || value < 0 || value > 1) {
    reject("temperature", "temperature must be from 0 to 1, not {}", shown(text));
  }
  return {.temperature = value > 0 ? std::optional(value) : std::nullopt};
}

Members details_of(const Transcript& transcript, const TranscriptionOptions& options) {
  std::vector<Members> segments;
  std::vector<Members> words;
  for (const Segment& segment : transcript.segments) {
    segments.push_back({{"id", segments.size()},
                        {"seek", std::lround(segment.start * 100)},
                        {"start", segment.start},
                        {"end", segment.end},
                        {"text", segment.text},
                        {"tokens", segment.token_ids},
                        {"temperature", segment.temperature},
                        {"avg_logprob", segment.average_log_prob},
                        {"compression_ratio", compression_ratio(trim(segment.text))},
                        {"no_speech_prob", segment.no_speech_prob}});
    if (!options.word_timestamps) continue;
    for (const Word& word : segment.words) {
      words.push_back({{"word", trim(word.text)}, {"start", word.start}, {"end", word.end}});
    }
  }
  Members members{{"task", options.task == SpeechTask::translate ? "translate" : "transcribe"},
                  {"language", transcript.language},
                  {"duration", transcript.duration},
                  {"text", transcript.text},
                  {"segments", segments}};
  if (options.word_timestamps) members.emplace_back("words", words);
  return members;
}

void send_transcript(Call& call, const Transcript& transcript, const TranscriptionOptions& options,
                     std::string_view format) {
  if (!format.ends_with("json")) {
    return call.reply.send(
        {.body = format == "text" ? transcript.text + "\n"
                                  : format_transcript(transcript, transcript_format_named(format)),
         .content_type = "text/plain; charset=utf-8"});
  }
  Members members =
      format == "json" ? Members{{"text", transcript.text}} : details_of(transcript, options);
  members.emplace_back("usage",
                       Members{{"type", "duration"}, {"seconds", std::ceil(transcript.duration)}});
  call.send(std::move(members));
}

void answer(Call& call, SpeechTask task) {
  Form form(call.request.content_type, call.request.body);
  const Lease lease = call.models.lease(form.text("model"), "transcribe");
  const std::vector<std::string_view> files = form.all("file");
  if (files.size() != 1) reject("file", "the form must have one file, not {}", files.size());
  const std::string_view format =
      one_of("response_format", form.text("response_format").value_or("json"),
             {"json", "text", "srt", "vtt", "verbose_json"});
  const bool streams = one_of("stream", to_lower(form.text("stream").value_or("false")),
                              {"true", "false"}) == "true";
  TranscriptionOptions options{.language = form.text("language").value_or(""),
                               .task = task,
                               .prompt = form.text("prompt").value_or(""),
                               .word_timestamps = format == "srt" || format == "vtt"};
  for (const std::string_view unit : form.all("timestamp_granularities")) {
    options.word_timestamps |=
        one_of("timestamp_granularities", unit, {"word", "segment"}) == "word";
  }
  if (!form.all("include").empty()) reject("include", "include isn't supported");
  const DecodingOptions decoding = read_temperature(form);
  form.warn_of_unknown();

  const Monitor monitor = call.monitor();
  blaming("prompt", [&] { check_utf8(options.prompt, "the prompt"); });
  blaming("file", [&] { check_length(files[0], call); });
  SegmentStream stream = blaming(options.language.empty() ? "model" : "language", [&] {
    return lease.as<Transcriber>().stream(audio_of(files[0]), decoding, options);
  });
  while (const std::optional<Segment> segment = stream.next(monitor)) {
    const std::string_view delta = call.has_sent_events ? segment->text : trim_start(segment->text);
    if (streams) call.send_event({{"type", "transcript.text.delta"}, {"delta", delta}});
  }
  call.require_client();
  const Transcript& transcript = stream.transcript();
  call.metrics.add(audio_heard, {{"model", lease.model().name}}, transcript.duration);
  if (!streams) return send_transcript(call, transcript, options, format);
  call.send_last_event({{"type", "transcript.text.done"}, {"text", transcript.text}});
}

}  // namespace

void transcribe(Call& call) {
  answer(call, SpeechTask::transcribe);
}

void translate_audio(Call& call) {
  answer(call, SpeechTask::translate);
}

}  // namespace treadle::server
