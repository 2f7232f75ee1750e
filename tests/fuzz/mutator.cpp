#include "fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace treadle::fuzz {
namespace {

constexpr size_t npos = std::string::npos;

// clang-format off
constexpr std::array edge_values{
    "0", "1", "2", "3", "4", "7", "16", "64", "255", "-1", "-2", "1000", "65536", "16777216",
    "2147483647", "2147483648", "-2147483648", "4294967296", "4611686018427387904",
    "9223372036854775807", "-9223372036854775808", "0.5", "1e-30", "1e-300", "1e30", "3e38",
    "1e308", "-0.0", "true", "false", "null", "[]", "{}", "[0]", "[[]]", "[1,2]", R"("")", R"(" ")",
    R"("\u0000")", R"("é")", R"("../x")", R"("/x")"};
// clang-format on

// Where each value starts in a text that is more or less JSON.
std::vector<size_t> value_starts(std::string_view text) {
  std::vector<size_t> starts;
  bool in_string = false;
  for (size_t offset = 0; offset + 1 < text.size(); ++offset) {
    const char sign = text[offset];
    if (in_string && sign == '\\') ++offset;
    if (sign == '"') in_string = !in_string;
    if (!in_string && (sign == ':' || sign == ',' || sign == '[')) starts.push_back(offset + 1);
  }
  return starts;
}

// A key counts as a value too.
std::string_view value_at(std::string_view text, size_t start) {
  int depth = 0;
  bool in_string = false;
  size_t end = start;
  for (; end < text.size(); ++end) {
    const char sign = text[end];
    if (in_string && sign == '\\') ++end;
    if (sign == '"') in_string = !in_string;
    if (in_string) continue;
    if (sign == '[' || sign == '{') ++depth;
    if ((sign == ']' || sign == '}') && --depth < 0) break;
    if ((sign == ',' || sign == ':') && depth == 0) break;
  }
  return text.substr(start, end - start);
}

bool is_json(std::string_view bytes) {
  return bytes.starts_with('{') || bytes.starts_with("[\"") || bytes.starts_with("[{");
}

}  // namespace

void Mutator::mutate(Files& files, unsigned seed) {
  random_.seed(seed);
  if (files.size() > 1 && below(100) == 0) {
    files.erase(files.begin() + static_cast<ptrdiff_t>(below(files.size())));
  } else if (!files.empty()) {
    mutate_file(choose_file(files));
  }
}

// Beside a config, weights are there only to be loaded.
File& Mutator::choose_file(Files& files) {
  std::vector<int> weights;
  for (const File& file : files) {
    const bool is_main = file.name.ends_with("config.json") || file.name == "body";
    const bool is_minor = file.name.ends_with(".safetensors");
    weights.push_back(file.name == "model.bin" ? 60 : is_main ? 12 : is_minor ? 2 : 4);
  }
  return files[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random_)];
}

void Mutator::mutate_file(File& file) {
  std::string& bytes = file.bytes;
  uint64_t length = 0;
  if (below(5) == 0) return mutate_window(bytes);
  if (is_json(bytes)) return mutate_json(bytes);
  if (!file.name.ends_with(".safetensors") || bytes.size() < sizeof length) {
    return mutate_window(bytes);
  }
  std::memcpy(&length, bytes.data(), sizeof length);
  std::string header = bytes.substr(sizeof length, length);
  below(4) == 0 ? mutate_window(header) : mutate_json(header);
  bytes.replace(sizeof length, length, header);
  length = header.size();
  std::memcpy(bytes.data(), &length, sizeof length);
}

// Half of the changes keep the size, and so the offsets of all that follows.
void Mutator::mutate_window(std::string& bytes) {
  constexpr size_t small_bytes = 512;
  size_t start = 0;
  size_t size = bytes.size();
  if (size > small_bytes || (size > 0 && below(2) == 0)) {
    start = below(size);
    for (int tries = 0; tries < 100 && bytes[start] == '\0'; ++tries) start = below(size);
    size = std::min(1 + below(32), size - start);
  }
  std::string window = bytes.substr(start, size);
  const bool keeps_size = size > 0 && below(2) == 0;
  window.resize(keeps_size ? size : size + 64);
  const size_t new_size =
      mutate_bytes_(reinterpret_cast<uint8_t*>(window.data()), size, window.size());
  if (!keeps_size) window.resize(new_size);
  bytes.replace(start, size, window);
}

void Mutator::mutate_json(std::string& text) {
  const std::vector<size_t> starts = value_starts(text);
  const size_t start = starts.empty() ? 0 : starts[below(starts.size())];
  const size_t brace = text.rfind('{', start);
  if (starts.empty() || below(3) == 0) {
    if (brace == npos) return mutate_window(text);
    const size_t place = below(2) == 0 ? brace : text.find('{');
    const bool is_empty = text[place + 1] == '}';
    text.insert(place + 1, any_string() + ":" + any_value(text) + (is_empty ? "" : ","));
    return;
  }
  const size_t size = value_at(text, start).size();
  if (text[start + size] == ':') {
    text.replace(start, size, any_string());
  } else if (text[start - 1] != ':' && below(3) == 0) {
    text.insert(start, text.substr(start, size) + ",");
  } else if (text[start - 1] == ',' && below(3) == 0) {
    text.erase(start - 1, size + 1);
  } else {
    text.replace(start, size, any_value(text));
  }
}

std::string Mutator::any_string() {
  return '"' + (words_.empty() ? "" : words_[below(words_.size())]) + '"';
}

std::string Mutator::any_value(const std::string& text) {
  const std::vector<size_t> starts = value_starts(text);
  const size_t kind = below(6);
  if (kind == 0 && !starts.empty())
    return std::string(value_at(text, starts[below(starts.size())]));
  return kind == 1 ? any_string() : edge_values[below(edge_values.size())];
}

}  // namespace treadle::fuzz
