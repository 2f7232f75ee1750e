#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audio/windows.h"
#include "tasks/speech/speech_model.h"

namespace treadle {

// Gives words to the segments of one window, and moves their times to those of their words.
// `prompt` is the task's tokens without timestamps.
void add_words(const SpeechModel& model, const Memory& memory, std::vector<int32_t> prompt,
               const AudioWindow& window, std::span<Segment> segments);

}  // namespace treadle
