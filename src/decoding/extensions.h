#pragma once

#include <span>
#include <vector>

#include "core/function_ref.h"
#include "decoding/hypothesis.h"

namespace treadle {

// A beam with one more token.
struct Extension {
  size_t parent = 0;
  int32_t token = 0;
  float gain = 0;  // what the token adds to the score
  float score = 0;
  float log_prob = 0;
};

Extension extension_of(std::span<const Hypothesis> beams, size_t parent, const Candidate& candidate,
                       const SearchOptions& options);

// The extensions of the beams by their candidates, best first. The biased beams move a share of
// their probability to `favoured`, unless that is negative.
std::vector<Extension> ranked_extensions(std::span<const Hypothesis> beams,
                                         std::span<const TokenChoice> choices,
                                         const SearchOptions& options, int32_t favoured);

// Samples `count` of the ranked extensions by their scores, without replacement. `uniform` gives
// the random number of each that may be drawn.
std::vector<Extension> drawn_extensions(std::span<const Extension> ranked, Sampling sampling,
                                        int count, FunctionRef<double(size_t rank)> uniform);

}  // namespace treadle
