#pragma once

#include <string>
#include <vector>

#include "treadle/c_api.h"
#include "treadle/tensor.h"

// It has texts or embeddings.
struct treadle_results {
  struct Text {
    std::string plain;
    std::string json;
  };

  std::vector<Text> texts;
  treadle::Tensor embeddings;  // float32 on the CPU, [count, width]
};
