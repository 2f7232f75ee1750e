#pragma once

#include <memory>
#include <string>

#include "formats/adapter.h"
#include "models/model.h"
#include "treadle/lora.h"

namespace treadle {

// A model whose layers apply the adapter's own tensors, which are leaves.
struct TrainableModel {
  Model model;
  Adapter adapter;
  std::shared_ptr<UpdateDropout> dropout;
};

TrainableModel load_trainable(const std::string& name, const LoraOptions& options);

}  // namespace treadle
