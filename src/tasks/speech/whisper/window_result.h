#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audio/windows.h"
#include "tasks/speech/whisper/window_search.h"

namespace treadle {

struct WindowResult {
  std::vector<Segment> segments;
  // Speech at the window's end that the model left out, to be transcribed as a window of its own.
  std::optional<AudioWindow> rest;
  bool cut_short = false;  // a limit on tokens left speech out for good
};

// Turns a finished search into segments with the recording's times.
WindowResult read_window(const WhisperModel& model, const WhisperSettings& settings,
                         const AudioWindow& window, const std::string& language,
                         const WindowSearch& search);

}  // namespace treadle
