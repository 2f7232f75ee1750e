#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "arguments.h"
#include "treadle/options.h"
#include "treadle/transcriber.h"

// Readers of the flags' values. Each throws an ArgumentError that says what it expects.
namespace treadle::cli {

template <class T>
using Reader = std::function<T(const std::string& text)>;

Reader<int> integer_from(int least, int most = std::numeric_limits<int>::max());
int64_t read_megabytes(const std::string& text);  // gives bytes
uint64_t read_seed(const std::string& text);

float read_number(const std::string& text);
float read_non_negative(const std::string& text);
float read_positive(const std::string& text);
float read_probability(const std::string& text);

// Any valid UTF-8, or only such that isn't empty.
std::string read_text(const std::string& text);
std::string read_stop(const std::string& text);
// A path or a model's name, which can't be empty.
std::string read_name(const std::string& text);
// NAME=LOCATION, or a location that is its own name.
server::NamedModel read_named_model(const std::string& text);

std::string read_choice(const std::string& text, const std::vector<std::string_view>& choices);
std::string read_device(const std::string& text);
std::string read_compute_type(const std::string& text);
EarlyStopping read_early_stopping(const std::string& text);
SearchPolicy read_policy(const std::string& text);
SpeechTask read_task(const std::string& text);

// WIDTHxHEIGHT, in which a side that is left out is 0.
ImageSize read_size(const std::string& text);

// These are separated by commas.
std::vector<int32_t> read_token_ids(const std::string& text);
std::vector<std::string> read_devices(const std::string& text);
std::vector<TranscriptFormat> read_formats(const std::string& text);

}  // namespace treadle::cli
