#pragma once

// Results as lines of a text file.

#include <span>
#include <string>
#include <vector>

#include "text/line_reader.h"
#include "treadle/result.h"

namespace treadle {

// Enough for the scheduler to sort by length and keep its batches full.
inline constexpr int64_t batch_lines = 1024;

// Everything that some reader takes for the end of a line becomes a space.
std::string on_one_line(std::string text);

// JSON has no infinities, so those are null.
std::string json_numbers(std::span<const float> values);
std::string json_of(const Score& score);
std::string json_of(const Result& result);

// The next `count` lines of `targets`, which go with the last of `sources`. With a count of 0, it
// checks that only blank ones are left. Files of different lengths are a FormatError.
std::vector<std::string> matching_lines(const LineReader& sources, LineReader& targets,
                                        size_t count);

}  // namespace treadle
