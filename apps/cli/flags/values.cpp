#include "flags/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <limits>
#include <optional>
#include <sstream>

#include "core/errors.h"
#include "text/unicode.h"

namespace treadle::cli {
namespace {

[[noreturn]] void reject(std::string_view text, std::string_view expected) {
  fail<ArgumentError>("expected {}, not \"{}\"", expected, text);
}

template <class T>
std::optional<T> parse(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

float number_within(const std::string& text, float least, float most, std::string_view expected) {
  const std::optional<float> value = parse<float>(text);
  if (!value || std::isnan(*value) || *value < least || *value > most) reject(text, expected);
  return *value;
}

constexpr float largest = std::numeric_limits<float>::max();
constexpr float least_positive = std::numeric_limits<float>::min();

size_t index_among(const std::string& text, const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) reject(text, fmt::format("one of {}", fmt::join(choices, ", ")));
  return found - choices.begin();
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream >> std::ws, part, ',');) parts.push_back(part);
  return parts;
}

}  // namespace

Reader<int> integer_from(int least, int most) {
  return [least, most](const std::string& text) {
    const std::optional<int> value = parse<int>(text);
    if (!value || *value < least || *value > most) {
      reject(text, fmt::format("a whole number from {} to {}", least, most));
    }
    return *value;
  };
}

int64_t read_megabytes(const std::string& text) {
  return int64_t{integer_from(1)(text)} << 20;
}

uint64_t read_seed(const std::string& text) {
  const std::optional<uint64_t> value = parse<uint64_t>(text);
  if (!value) reject(text, "a whole number from 0 to 2^64 - 1");
  return *value;
}

float read_number(const std::string& text) {
  return number_within(text, -largest, largest, "a number such as 0.8");
}

float read_non_negative(const std::string& text) {
  return number_within(text, 0, largest, "a number of 0 or more, such as 0.8");
}

float read_positive(const std::string& text) {
  return number_within(text, least_positive, largest, "a number above 0, such as 1.2");
}

float read_probability(const std::string& text) {
  return number_within(text, least_positive, 1, "a number above 0 and at most 1");
}

std::string read_text(const std::string& text) {
  check_utf8(text, "the text");
  return text;
}

std::string read_stop(const std::string& text) {
  if (text.empty()) reject(text, "some text");
  return read_text(text);
}

std::string read_name(const std::string& text) {
  if (text.empty()) reject(text, "a name");
  return text;
}

server::NamedModel read_named_model(const std::string& text) {
  const size_t sign = text.find('=');
  std::error_code ignored;
  if (sign == std::string::npos || std::filesystem::exists(text, ignored)) {
    return {read_text(read_name(text)), text};
  }
  if (sign == 0 || sign + 1 == text.size()) reject(text, "a name, then = and a model");
  return {read_text(text.substr(0, sign)), text.substr(sign + 1)};
}

std::string read_choice(const std::string& text, const std::vector<std::string_view>& choices) {
  return std::string(choices[index_among(text, choices)]);
}

std::string read_device(const std::string& text) {
  const size_t colon = text.find(':');
  const std::string kind = text.substr(0, colon);
  const bool has_index = colon == std::string::npos || parse<uint16_t>(text.substr(colon + 1));
  if (text != "auto" && text != "cpu" && !((kind == "cuda" || kind == "hip") && has_index)) {
    reject(text, "auto, cpu, cuda[:N] or hip[:N]");
  }
  return text;
}

std::string read_compute_type(const std::string& text) {
  return read_choice(text, {"auto", "float32", "float16", "bfloat16", "int16", "int8", "int4"});
}

EarlyStopping read_early_stopping(const std::string& text) {
  constexpr std::array meanings{EarlyStopping::eager, EarlyStopping::heuristic,
                                EarlyStopping::never};
  return meanings.at(index_among(text, {"true", "false", "never"}));
}

SearchPolicy read_policy(const std::string& text) {
  return index_among(text, {"transformers", "ctranslate2"}) == 0 ? SearchPolicy::transformers
                                                                 : SearchPolicy::ctranslate2;
}

SpeechTask read_task(const std::string& text) {
  return index_among(text, {"transcribe", "translate"}) == 0 ? SpeechTask::transcribe
                                                             : SpeechTask::translate;
}

ImageSize read_size(const std::string& text) {
  const size_t cross = text.find('x');
  if (cross == std::string::npos || text.size() == 1) {
    fail<ArgumentError>("expected WIDTHxHEIGHT, WIDTHx or xHEIGHT, not \"{}\"", text);
  }
  const auto side = [](const std::string& part) {
    return part.empty() ? 0 : integer_from(1)(part);
  };
  return {side(text.substr(0, cross)), side(text.substr(cross + 1))};
}

std::vector<int32_t> read_token_ids(const std::string& text) {
  std::vector<int32_t> ids;
  for (const std::string& part : split_at_commas(text)) ids.push_back(integer_from(0)(part));
  return ids;
}

std::vector<std::string> read_devices(const std::string& text) {
  std::vector<std::string> devices = split_at_commas(read_name(text));
  std::ranges::for_each(devices, read_device);
  return devices;
}

std::vector<TranscriptFormat> read_formats(const std::string& text) {
  std::vector<TranscriptFormat> formats;
  for (const std::string& part : split_at_commas(read_name(text))) {
    formats.push_back(transcript_format_named(part));
  }
  return formats;
}

}  // namespace treadle::cli
