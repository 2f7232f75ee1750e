#include "treadle/transcript.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/errors.h"
#include "formats/json.h"
#include "tasks/speech/cues.h"

namespace treadle {
namespace {

constexpr std::array<std::string_view, 5> format_names{"txt", "srt", "vtt", "tsv", "json"};
constexpr int json_format_version = 1;

using Escapes = std::array<std::pair<std::string_view, std::string_view>, 3>;
constexpr Escapes vtt_escapes{{{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}};
// SubRip has no escapes. An invisible word joiner keeps players from seeing a tag or a time line.
constexpr Escapes srt_escapes{{{"<", "<\u2060"}, {"{", "{\u2060"}, {"-->", "--\u2060>"}}};

std::string escape(std::string text, const Escapes& escapes) {
  for (const auto& [plain, escaped] : escapes) {
    for (size_t position = text.find(plain); position != std::string::npos;
         position = text.find(plain, position + escaped.size())) {
      text.replace(position, plain.size(), escaped);
    }
  }
  return text;
}

int64_t milliseconds(double seconds) {
  return std::max<int64_t>(0, std::llround(seconds * 1000));
}

std::string clock_time(double seconds, char decimal_mark) {
  const int64_t time = milliseconds(seconds);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", time / 3600000, time / 60000 % 60,
                     time / 1000 % 60, decimal_mark, time % 1000);
}

std::string cue_block(const Cue& cue, char decimal_mark, const Escapes& escapes) {
  return fmt::format("{} --> {}\n{}\n\n", clock_time(cue.start, decimal_mark),
                     clock_time(cue.end, decimal_mark),
                     escape(fmt::to_string(fmt::join(cue.lines, "\n")), escapes));
}

std::string to_srt(const std::vector<Cue>& cues) {
  std::string file;
  for (size_t index = 0; index < cues.size(); ++index) {
    file += fmt::format("{}\n{}", index + 1, cue_block(cues[index], ',', srt_escapes));
  }
  return file;
}

std::string to_vtt(const std::vector<Cue>& cues) {
  std::string file = "WEBVTT\n\n";
  for (const Cue& cue : cues) file += cue_block(cue, '.', vtt_escapes);
  return file;
}

std::string to_txt(const Transcript& transcript) {
  std::string file;
  for (const Segment& segment : transcript.segments) file += single_spaced(segment.text) + '\n';
  return file;
}

std::string to_tsv(const Transcript& transcript) {
  std::string file = "start\tend\ttext\n";
  for (const Segment& segment : transcript.segments) {
    file += fmt::format("{}\t{}\t{}\n", milliseconds(segment.start), milliseconds(segment.end),
                        single_spaced(segment.text));
  }
  return file;
}

std::string json_number(double value) {
  return std::isfinite(value) ? fmt::format("{}", std::round(value * 1e6) / 1e6) : "null";
}

std::string to_json(const Word& word) {
  return fmt::format(R"({{"start": {}, "end": {}, "text": {}, "probability": {}}})",
                     json_number(word.start), json_number(word.end), json_quote(word.text),
                     json_number(word.probability));
}

std::string to_json(const Segment& segment) {
  std::vector<std::string> words(segment.words.size());
  std::ranges::transform(segment.words, words.begin(),
                         [](const Word& word) { return to_json(word); });
  return fmt::format(R"({{"start": {}, "end": {}, "text": {}, "token_ids": [{}], "words": [{}], )"
                     R"("average_log_prob": {}, "no_speech_prob": {}, "temperature": {}}})",
                     json_number(segment.start), json_number(segment.end), json_quote(segment.text),
                     fmt::join(segment.token_ids, ", "), fmt::join(words, ", "),
                     json_number(segment.average_log_prob), json_number(segment.no_speech_prob),
                     json_number(segment.temperature));
}

// On one line, so that the transcripts of several files make JSON Lines.
std::string to_json(const Transcript& transcript) {
  std::vector<std::string> segments(transcript.segments.size());
  std::ranges::transform(transcript.segments, segments.begin(),
                         [](const Segment& segment) { return to_json(segment); });
  return fmt::format(
      R"({{"format_version": {}, "language": {}, "duration": {}, "finish_reason": "{}", )"
      R"("text": {}, "segments": [{}]}})"
      "\n",
      json_format_version, json_quote(transcript.language), json_number(transcript.duration),
      name_of(transcript.finish_reason), json_quote(transcript.text), fmt::join(segments, ", "));
}

}  // namespace

std::string_view name_of(TranscriptFormat format) {
  return format_names.at(static_cast<size_t>(format));
}

TranscriptFormat transcript_format_named(std::string_view name) {
  const auto* found = std::ranges::find(format_names, name);
  if (found == format_names.end()) {
    fail<ArgumentError>("unknown transcript format \"{}\"; use one of {}", name,
                        fmt::join(format_names, ", "));
  }
  return static_cast<TranscriptFormat>(found - format_names.begin());
}

std::string format_transcript(const Transcript& transcript, TranscriptFormat format,
                              const SubtitleOptions& subtitles) {
  switch (format) {
    case TranscriptFormat::txt:
      return to_txt(transcript);
    case TranscriptFormat::srt:
      return to_srt(make_cues(transcript.segments, subtitles));
    case TranscriptFormat::vtt:
      return to_vtt(make_cues(transcript.segments, subtitles));
    case TranscriptFormat::tsv:
      return to_tsv(transcript);
    case TranscriptFormat::json:
      return to_json(transcript);
  }
  fail<ArgumentError>("unknown transcript format {}", static_cast<int>(format));
}

}  // namespace treadle
