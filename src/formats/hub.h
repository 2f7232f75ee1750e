#pragma once

#include <filesystem>
#include <string>

namespace treadle {

// Each includes the ones before it, but for the last.
enum class ModelFiles {
  config,     // config.json alone
  tokenizer,  // the tokenizer's files and the other small configs
  weights,
  pooling,  // for a model that embeds; warns if the cache can't tell how it pools
  adapter,  // the two files of a LoRA adapter, which has none of the others
};

// The folder that holds `model`, which is a folder itself, or a Hugging Face model as `name` or
// `name@revision`. Files are fetched only if the hub's cache lacks one that is required.
std::filesystem::path locate_model(const std::string& model, ModelFiles needed);

}  // namespace treadle
