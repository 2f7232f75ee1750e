#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "arguments.h"

namespace treadle::cli {

struct TranscriptOutput {
  TranscriptFormat format = TranscriptFormat::txt;
  std::optional<std::filesystem::path> path;  // or else stdout
};

struct TranscriptionJob {
  std::string recording;
  std::vector<TranscriptOutput> outputs;  // empty if all of them exist and are to be kept
};

// Says where each recording's transcripts go, and touches no file. Outputs that would collide with
// each other or replace a recording are an ArgumentError.
std::vector<TranscriptionJob> plan_transcription(const Arguments& arguments);

}  // namespace treadle::cli
