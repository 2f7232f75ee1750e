#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audio/windows.h"
#include "tasks/speech/whisper/model.h"

namespace treadle {

// Gives words to the segments of one window, and moves their times to those of their words.
// `prompt` is the task's tokens without timestamps.
void add_words(const WhisperModel& model, const Memory& memory, std::vector<int32_t> prompt,
               const AudioWindow& window, std::span<Segment> segments);

}  // namespace treadle
