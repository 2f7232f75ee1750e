#include "transcription_plan.h"

#include <map>
#include <set>

#include "core/errors.h"
#include "core/platform/standard_streams.h"
#include "paths.h"

namespace treadle::cli {
namespace {

namespace fs = std::filesystem;

using Formats = std::vector<TranscriptFormat>;
using Recordings = std::vector<std::string>;

Recordings recordings_of(const Arguments& arguments) {
  if (!arguments.recordings.empty()) return arguments.recordings;
  if (platform::is_terminal(platform::Stream::input)) {
    fail<ArgumentError>("FILE is required; see `treadle transcribe --help`");
  }
  return {standard_input};
}

std::vector<TranscriptionJob> plan_for_stdout(const Recordings& recordings,
                                              const Formats& formats) {
  if (formats.size() > 1) fail<ArgumentError>("several formats need --output-dir DIR");
  const TranscriptFormat format = formats.front();
  const bool can_be_joined = format == TranscriptFormat::txt || format == TranscriptFormat::json;
  if (recordings.size() > 1 && !can_be_joined) {
    fail<ArgumentError>("several files in {} need --output-dir DIR", name_of(format));
  }
  std::vector<TranscriptionJob> jobs;
  for (const std::string& recording : recordings) jobs.push_back({recording, {{format}}});
  return jobs;
}

// `-o talk.srt` would otherwise write plain text to talk.srt/talk.txt.
void refuse_file_name(const fs::path& folder) {
  using enum TranscriptFormat;
  std::error_code ignored;
  for (const TranscriptFormat format : {txt, srt, vtt, tsv, json}) {
    const std::string ending = fmt::format(".{}", name_of(format));
    if (folder.extension() != ending || fs::is_directory(folder, ignored)) continue;
    fail<ArgumentError>(
        "--output-dir takes a folder; for one file, use `--format {0} > {1}`, or for a folder of "
        "that name, {1}/",
        name_of(format), folder.string());
  }
}

std::vector<TranscriptionJob> plan_for_folder(const Recordings& recordings, const Formats& formats,
                                              const fs::path& folder, bool skip_existing) {
  std::set<fs::path> inputs;
  for (const std::string& recording : recordings) inputs.insert(identity_of(recording));

  std::map<fs::path, std::string> writers;
  std::vector<TranscriptionJob> jobs;
  for (const std::string& recording : recordings) {
    TranscriptionJob& job = jobs.emplace_back(TranscriptionJob{recording});
    const std::string stem = recording == standard_input ? "stdin" : fs::path(recording).stem();
    for (const TranscriptFormat format : formats) {
      const fs::path path = folder / fmt::format("{}.{}", stem, name_of(format));
      const auto [writer, is_first] = writers.emplace(identity_of(path), recording);
      if (inputs.contains(writer->first)) {
        fail<ArgumentError>(
            "{} is an input, and the transcript of {} would replace it; choose "
            "another --output-dir",
            path.string(), recording);
      }
      if (!is_first) {
        fail<ArgumentError>(
            "{} and {} would both be written to {}; rename one, or transcribe "
            "them into different folders",
            writer->second, recording, path.string());
      }
      std::error_code ignored;
      if (!skip_existing || !fs::is_regular_file(path, ignored)) {
        job.outputs.push_back({format, path});
      }
    }
  }
  return jobs;
}

}  // namespace

std::vector<TranscriptionJob> plan_transcription(const Arguments& arguments) {
  const Recordings recordings = recordings_of(arguments);
  const Formats formats =
      arguments.formats.empty() ? Formats{TranscriptFormat::txt} : arguments.formats;
  if (arguments.skip_existing && !arguments.output_folder) {
    fail<ArgumentError>("--skip-existing needs --output-dir DIR");
  }
  if (!arguments.output_folder) return plan_for_stdout(recordings, formats);
  refuse_file_name(*arguments.output_folder);
  return plan_for_folder(recordings, formats, *arguments.output_folder, arguments.skip_existing);
}

}  // namespace treadle::cli
