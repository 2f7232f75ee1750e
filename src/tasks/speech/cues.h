#pragma once

#include <string>
#include <vector>

#include "treadle/transcript.h"

namespace treadle {

// What a subtitle shows at one time.
struct Cue {
  double start = 0;
  double end = 0;
  std::vector<std::string> lines;  // none blank, and not yet escaped
};

// Cues follow each other in time, and each lasts at least a moment.
std::vector<Cue> make_cues(const std::vector<Segment>& segments, const SubtitleOptions& options);

// Valid UTF-8 with no space at either end, and one space for each run of spaces, tabs, line breaks
// and control characters.
std::string single_spaced(std::string_view text);

}  // namespace treadle
