#pragma once

// LoRA adapters in PEFT's format. docs/lora.md says what is read and written.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "treadle/tensor.h"

namespace treadle {

// Files of every version up to this one must keep opening. PEFT's own have none.
inline constexpr int adapter_format_version = 1;

// A module's weight, [outputs, inputs], changes by scale × up × down.
struct LowRankPair {
  Tensor down;  // [rank, inputs]
  Tensor up;    // [outputs, rank]
  float scale = 1;
};

struct Adapter {
  std::string origin;  // the folder or name to give in errors
  Json config;         // adapter_config.json
  // In float32, by each module's name in Transformers, such as "transformer.h.0.attn.c_attn".
  std::map<std::string, LowRankPair> pairs;

  // The model that it says it was made for, if any.
  std::string base_model() const;
  // Whether that and `model` are different names on Hugging Face.
  bool names_another_base(const std::string& model) const;
  double dropout() const;
  // Whether the config is sure to select the module. It isn't if it uses a regular expression.
  bool selects(const std::string& module) const;
};

// The name under which a pair's `down` (A) or `up` (B) is stored.
std::string stored_name(const std::string& module, char letter);

// Whether `module` is `target`, or ends with a dot and `target`.
bool has_target_name(std::string_view module, std::string_view target);

struct AdapterSettings {
  std::string base_model;
  int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
  std::vector<std::string> targets;
  bool transposed = false;  // whether the model stores its weights as [inputs, outputs]
};

Json adapter_config(const AdapterSettings& settings);

// `adapter` is a folder, or a name on Hugging Face. Whatever it holds beyond plain LoRA is an
// UnsupportedError.
Adapter open_adapter(const std::string& adapter);

// A new folder appears whole. In one that exists, each of the two files is replaced whole.
void write_adapter(const Adapter& adapter, const std::filesystem::path& folder);

}  // namespace treadle
