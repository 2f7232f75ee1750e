#include <fmt/core.h>

#include <algorithm>

#include "flags/flags.h"
#include "flags/shared.h"
#include "flags/values.h"

namespace treadle::cli {
namespace {

Flags speech_flags(Arguments& arguments) {
  TranscriptionOptions& options = arguments.transcription;
  const auto add_recording = [&recordings = arguments.recordings](const std::string& text) {
    recordings.push_back(read_name(text));
  };
  return {
      {"FILE...", positional, "Audio or video files; stdin if absent", add_recording,
       Flag::many_values},
      {"--language", "CODE", "The spoken language, such as en; detected if absent",
       into(options.language, read_text)},
      {"--task", "TASK", "transcribe (default), or translate into English",
       into(options.task, read_task)},
      {"--prompt", "TEXT", "Suggests spellings and style, as if it had just been said",
       into(options.prompt, read_text)},
      switch_flag("--no-timestamps", "Make each window of 30 seconds one segment",
                  options.timestamps, false),
      switch_flag("--no-skip-silence", "Give silence and steady noise to the model too",
                  options.skip_silence, false),
      switch_flag("--condition-on-previous-text", "Show each window the text before it; slower",
                  options.condition_on_previous_text),
  };
}

Flags output_flags(Arguments& arguments) {
  SubtitleOptions& subtitles = arguments.subtitles;
  const auto add_formats = [&formats = arguments.formats](const std::string& text) {
    for (const TranscriptFormat format : read_formats(text)) {
      if (std::ranges::count(formats, format) == 0) formats.push_back(format);
    }
  };
  return {
      {"-f,--format", "FORMAT,...", "txt (default), srt, vtt, tsv or json", add_formats},
      {"-o,--output-dir", "DIR", "Write DIR/NAME.FORMAT for each file, not to stdout",
       into(arguments.output_folder, read_name)},
      switch_flag("--skip-existing", "Keep outputs that exist, to resume a run",
                  arguments.skip_existing),
      switch_flag("--word-timestamps", "Give each word its times, in json",
                  arguments.transcription.word_timestamps),
      {"--max-line-width", "N",
       fmt::format("Characters in a subtitle line ({}); 0 is any", subtitles.max_line_width),
       into(subtitles.max_line_width, integer_from(0))},
      {"--max-lines", "N",
       fmt::format("Lines in a subtitle cue ({}); 0 is any", subtitles.max_lines),
       into(subtitles.max_lines, integer_from(0))},
  };
}

}  // namespace

Sections transcribe_flags(Arguments& arguments) {
  return {
      {main_heading, speech_flags(arguments)},
      {"Output", output_flags(arguments)},
      model_section(arguments, default_speech_model),
      decoding_section(arguments.decoding),
  };
}

}  // namespace treadle::cli
