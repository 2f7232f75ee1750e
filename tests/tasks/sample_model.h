#pragma once

#include <filesystem>

#include "support/scratch.h"

namespace treadle::testing {

// Fills a folder with a Llama of one layer and 19 tokens.
inline void copy_sample_model(const ScratchFolder& folder) {
  namespace fs = std::filesystem;
  const fs::path sample = fs::path(TREADLE_SOURCE_DIR) / "tests/fixtures/converted/version-1";
  for (const char* name : {"config.json", "tokenizer.json"}) fs::copy(sample / name, folder.path());
  fs::copy(sample / "float32.safetensors", folder.path() / "model.safetensors");
}

}  // namespace treadle::testing
