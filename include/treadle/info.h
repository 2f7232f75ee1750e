#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace treadle {

// Such as "1.2.3".
const char* version();

struct SystemInfo {
  std::string version;
  std::string cpu_isa;                // in use; the variable TREADLE_CPU_ISA forces one
  std::vector<std::string> cpu_isas;  // all that this CPU runs, best first
  int threads = 0;                    // the default count
  std::vector<std::string> devices;   // those that can be used
  std::vector<std::string> compute_types;
  // For people: what each GPU is, or why a GPU backend can't be used.
  std::vector<std::string> gpus;
};

// It loads the GPU backends.
SystemInfo system_info();

struct ModelInfo {
  std::string folder;
  std::string family;  // the config's model_type, or a CTranslate2 model's spec
  std::string task;    // translate, generate, transcribe or embed
  int64_t parameters = 0;
  int64_t weight_bytes = 0;
  std::vector<std::string> stored_dtypes;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t encoder_layers = 0;
  int64_t decoder_layers = 0;
  int64_t vocabulary_size = 0;
  int64_t max_positions = 0;
  std::optional<std::string> converted_to;  // the compute type of a folder that `convert` saved
};

// Describes a model from its config and its checkpoint's header, without loading the weights.
ModelInfo inspect(const std::string& model);

}  // namespace treadle
#pragma GCC visibility pop
