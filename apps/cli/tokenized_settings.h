#pragma once

#include "tasks/tokens/lines.h"

namespace treadle::cli {

// What ct2-translator's flags ask for.
struct TokenizedSettings {
  std::string task;
  std::string source;
  std::optional<std::string> target;
  std::optional<std::string> output;
  bool logs_throughput = false;

  std::optional<int> device_index;
  std::string compute_type = "default";
  std::optional<std::string> cpu_compute_type;
  std::optional<std::string> gpu_compute_type;
  int inter_threads = 1;
  int intra_threads = 0;

  tokens::Options options;
  tokens::LineFormat format;
};

}  // namespace treadle::cli
