#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/result.h"

#pragma GCC visibility push(default)
namespace treadle {

// Times are seconds from the start of the recording.

struct Word {
  double start = 0;
  double end = 0;
  std::string text;  // with its punctuation and any space before it
  float probability = 0;
};

struct Segment {
  double start = 0;
  double end = 0;
  std::string text;                // with any space before it, so that texts join as they are
  std::vector<int32_t> token_ids;  // of the text: no prompt, timestamp or end token
  std::vector<Word> words;         // empty unless word timestamps were asked for
  // With Whisper, these describe the whole window of up to 30 seconds that the segment came from.
  float average_log_prob = 0;
  float no_speech_prob = 0;
  float temperature = 0;
};

struct Transcript {
  std::string text;      // the segments' texts, without space at either end
  std::string language;  // a code such as "en"; empty if none was given and nothing was said
  double duration = 0;   // of the audio that was read
  std::vector<Segment> segments;
  // `length` if a limit on tokens left speech out.
  FinishReason finish_reason = FinishReason::stop;
};

enum class TranscriptFormat { txt, srt, vtt, tsv, json };

// The names are also the formats' file extensions. An unknown name is an ArgumentError.
std::string_view name_of(TranscriptFormat format);
TranscriptFormat transcript_format_named(std::string_view name);

// The size of a subtitle cue. 0 is no limit.
struct SubtitleOptions {
  int max_line_width = 42;  // in characters; a word is never broken
  int max_lines = 2;
};

// The contents of a file, in UTF-8. A segment that is too long for one cue is split at its words'
// times, which are estimated from the words' lengths if the segment has none.
std::string format_transcript(const Transcript& transcript, TranscriptFormat format,
                              const SubtitleOptions& subtitles = {});

}  // namespace treadle
#pragma GCC visibility pop
