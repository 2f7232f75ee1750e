#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"

// How a model's files are named, in a folder or on the hub.

namespace treadle {

// A checkpoint is one file, or else the shards that an index names.
struct WeightFiles {
  const char* whole;
  const char* index;
};

inline constexpr const char* weights_file = "model.safetensors";
inline constexpr WeightFiles safetensors_files{weights_file, "model.safetensors.index.json"};
inline constexpr WeightFiles pytorch_files{"pytorch_model.bin", "pytorch_model.bin.index.json"};
inline constexpr const char* ctranslate2_weights_file = "model.bin";
inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";
inline constexpr const char* chat_template_file = "chat_template.jinja";
inline constexpr const char* older_chat_template_file = "chat_template.json";

// Files without which a model runs, but maybe not as published, and files that seldom matter.
inline constexpr std::array settings_files{"generation_config.json", "preprocessor_config.json",
                                           "processor_config.json",  "tokenizer_config.json",
                                           "modules.json",           "sentence_bert_config.json",
                                           chat_template_file};
inline constexpr std::array minor_files{"special_tokens_map.json", "added_tokens.json",
                                        "config_sentence_transformers.json",
                                        older_chat_template_file};

// Each of these makes a whole tokenizer. The first that a model has is the one that is read.
const std::vector<std::vector<std::string>>& vocabulary_files();

// The files that may lie beside CTranslate2's weights, but for configs and a tokenizer's.
const std::vector<std::string>& ctranslate2_vocabulary_files();

struct ModuleFolder {
  std::string prefix;  // of its files' names
  bool has_weights = false;
};

// Of the Sentence Transformers modules that the folder's modules.json lists.
std::vector<ModuleFolder> module_folders(const std::filesystem::path& folder);

// The model's files that the folder has, but for its checkpoint.
std::set<std::filesystem::path> companion_files(const std::filesystem::path& folder);

// Whether `name`, judged as text, is a plain path below a folder: not absolute, with no `..`, and
// nothing that a program would take for an option or a wildcard. Links aren't resolved, because
// those in the hub's cache lead out of the model's folder.
bool is_inner_path(std::string_view name);

// The names of the tensors in each shard. Every shard's name is an inner path.
std::map<std::string, std::vector<std::string>> read_shard_index(const std::filesystem::path& path);

// Throws the error for a model with no weights that can be read, naming the format that it has
// instead.
[[noreturn]] void fail_without_weights(std::string_view model,
                                       FunctionRef<bool(const std::string& name)> has_file);

}  // namespace treadle
