#pragma once

// A target gives an input to a parser, and uses what that returns. It may throw a treadle::Error.
// Any other exception is a finding, as a crash is.

#include <span>
#include <string>
#include <string_view>

#include "fuzz/files.h"
#include "treadle/tensor.h"

namespace treadle::fuzz {

struct Target {
  std::string_view name;
  void (*run)(const Files& files);
};

std::span<const Target> targets();
// Null if there is none.
const Target* find_target(std::string_view name);

// The message with which the input is refused, or an empty one.
std::string run_target(const Target& target, std::string_view input);

// Reports a broken promise as a finding.
void require(bool holds, const char* promise);
// Reads every byte of a contiguous tensor, so that the address sanitizer checks where it lies.
void read_through(const Tensor& tensor);

void fuzz_safetensors(const Files& files);
void fuzz_pickle(const Files& files);
void fuzz_npy(const Files& files);
void fuzz_idx(const Files& files);
void fuzz_model_bin(const Files& files);
void fuzz_config(const Files& files);
void fuzz_tokenizer(const Files& files);
void fuzz_chat_template(const Files& files);
void fuzz_request(const Files& files);

}  // namespace treadle::fuzz
