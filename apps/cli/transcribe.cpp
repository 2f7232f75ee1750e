#include <functional>

#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "core/platform/files.h"
#include "core/platform/input_stream.h"
#include "core/platform/write_file.h"
#include "formats/json.h"
#include "loading.h"
#include "messages.h"
#include "signals.h"
#include "transcription_plan.h"

namespace treadle::cli {
namespace {

namespace fs = std::filesystem;

std::string name_of(const TranscriptionJob& job) {
  return job.recording == standard_input ? "standard input" : job.recording;
}

// Reports a recording that is missing or is a folder.
bool check_exists(const TranscriptionJob& job) {
  std::error_code error;
  if (job.recording == standard_input) return true;
  if (fs::is_directory(job.recording, error)) {
    report_error(fmt::format("{} is a folder; name the files in it", job.recording));
    return false;
  }
  if (error) report_error(fmt::format("{}: cannot open: {}", job.recording, error.message()));
  return !error;
}

void create_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) platform::fail_on_file(folder, "create the folder", error.value());
}

// Whisper's other programs take a size alone, such as "base".
Transcriber load_transcriber(const Arguments& arguments) {
  const std::string model = arguments.model.empty() ? default_speech_model : arguments.model;
  try {
    return load<Transcriber>(model, arguments.model_options);
  } catch (const FileError& error) {
    std::error_code ignored;
    if (model.find('/') != std::string::npos || fs::exists(model, ignored)) throw;
    fail<FileError>("{}. Whisper's models have names such as {}", error.what(),
                    default_speech_model);
  }
}

Audio audio_of(const TranscriptionJob& job) {
  if (job.recording != standard_input) return fs::path(job.recording);
  const auto input = std::make_shared<platform::InputStream>(standard_input);
  return AudioBytes{[input](std::span<std::byte> buffer) { return input->read(buffer); },
                    input->name()};
}

TranscriptionOptions options_of(const Arguments& arguments) {
  TranscriptionOptions options = arguments.transcription;
  for (const TranscriptFormat format : arguments.formats) {
    // Cues split at word times.
    options.word_timestamps |= format == TranscriptFormat::srt || format == TranscriptFormat::vtt;
  }
  return options;
}

// A lone recording's plain text is printed as it comes.
bool is_live(const Arguments& arguments, const TranscriptionJob& job) {
  const TranscriptOutput& output = job.outputs.front();
  return arguments.recordings.size() <= 1 && !output.path && output.format == TranscriptFormat::txt;
}

// Nothing if the recording failed, which has then been reported.
std::optional<Transcript> transcribe(const Transcriber& transcriber, const Arguments& arguments,
                                     const TranscriptionJob& job, const std::string& position) {
  const std::string name = name_of(job);
  ProgressBar bar(position + fs::path(name).filename().string());
  const auto show_progress = [&](double done, double total) {
    if (total <= 0) return bar.update(std::nullopt, clock_time(done) + " of audio");
    bar.update(done / total, clock_time(done) + " of " + clock_time(total));
  };
  const auto naming_the_file = [&](std::string_view message) {
    return message.starts_with(name) ? std::string(message) : fmt::format("{}: {}", name, message);
  };

  std::optional<Transcript> transcript;
  try {
    with_rewording(naming_the_file, [&] {
      SegmentStream stream =
          transcriber.stream(audio_of(job), arguments.decoding, options_of(arguments));
      while (const std::optional<Segment> segment = stream.next({.progress = show_progress})) {
        if (!is_live(arguments, job)) continue;
        print(format_transcript({.segments = {*segment}}, TranscriptFormat::txt));
      }
      transcript = stream.transcript();
    });
  } catch (const ArgumentError&) {
    throw;  // it would be the same for every file
  } catch (const Error& error) {
    report_error(error.what());
  }
  return transcript;
}

// Reports a file that can't be written.
bool save(const fs::path& path, std::string_view text) {
  try {
    const Uninterrupted writing;
    platform::write_file(path, text);
  } catch (const FileError& error) {
    report_error(error.what());
    return false;
  }
  report(LogLevel::info, "wrote " + path.string());
  return true;
}

// Returns whether every output was written.
bool deliver(const Transcript& transcript, const Arguments& arguments,
             const TranscriptionJob& job) {
  bool delivered = true;
  for (const TranscriptOutput& output : job.outputs) {
    std::string text = format_transcript(transcript, output.format, arguments.subtitles);
    if (output.path) {
      delivered &= save(*output.path, text);
    } else if (output.format == TranscriptFormat::json && arguments.recordings.size() > 1) {
      print(text.insert(1, fmt::format("\"file\": {}, ", json_quote(job.recording))));
    } else if (output.format != TranscriptFormat::txt) {
      print(text);
    } else if (!is_live(arguments, job)) {
      print(fmt::format("==> {} <==\n{}\n", name_of(job), text));
    }
  }
  return delivered;
}

}  // namespace

ExitStatus run_transcribe(const Arguments& arguments) {
  std::vector<TranscriptionJob> jobs = plan_transcription(arguments);
  const size_t total = jobs.size();
  const size_t skipped = std::erase_if(jobs, [](const auto& job) { return job.outputs.empty(); });
  if (skipped > 0) {
    report(LogLevel::info, fmt::format("skipping {} of {}: already transcribed", skipped, total));
  }
  size_t failed = std::erase_if(jobs, std::not_fn(check_exists));

  if (!jobs.empty()) {
    if (arguments.output_folder) create_folder(*arguments.output_folder);
    const Transcriber transcriber = load_transcriber(arguments);
    for (size_t index = 0; index < jobs.size(); ++index) {
      const std::string position = total > 1 ? fmt::format("{}/{} ", index + 1, jobs.size()) : "";
      const auto transcript = transcribe(transcriber, arguments, jobs[index], position);
      if (!transcript || !deliver(*transcript, arguments, jobs[index])) ++failed;
    }
  }
  if (failed > 0 && total > 1) report_error(fmt::format("{} of {} files failed", failed, total));
  return failed == 0 ? ExitStatus::done : ExitStatus::failed;
}

}  // namespace treadle::cli
