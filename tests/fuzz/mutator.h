#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "fuzz/files.h"

namespace treadle::fuzz {

// Changes one file of a bundle. Blind changes would mostly hit weights or break the JSON, so this
// prefers small files, edits JSON value by value, and passes over runs of zeros in other files.
class Mutator {
 public:
  // Changes bytes in place, and returns their new count. In libFuzzer, LLVMFuzzerMutate.
  using ByteMutator = size_t (*)(uint8_t* data, size_t size, size_t max_size);

  // `words` become keys and strings.
  Mutator(std::vector<std::string> words, ByteMutator mutate_bytes)
      : words_(std::move(words)), mutate_bytes_(mutate_bytes) {}

  void mutate(Files& files, unsigned seed);

 private:
  size_t below(size_t count) { return random_() % count; }
  File& choose_file(Files& files);
  void mutate_file(File& file);
  void mutate_window(std::string& bytes);
  void mutate_json(std::string& text);
  std::string any_string();
  std::string any_value(const std::string& text);

  std::vector<std::string> words_;
  ByteMutator mutate_bytes_;
  std::mt19937 random_;
};

}  // namespace treadle::fuzz
