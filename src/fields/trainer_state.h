#pragma once

#include <mutex>

#include "fields/passes.h"
#include "formats/json.h"
#include "treadle/optim.h"

namespace treadle::fields {

struct Trainer::State {
  // The parameters are left uninitialized.
  State(ArchitecturePointer architecture, const Json& config, const TrainerOptions& options);

  // The part of a flat vector that belongs to each of the optimizer's leaves, in its shape.
  Tensors pieces_of(const Tensor& flat) const;
  Tensor inference_parameters() const;
  BatchResult accumulate(const Batch& batch);
  void update();

  std::string config_text;
  bool legacy_indexing;
  ArchitecturePointer whole;
  ArchitecturePointer field;  // with the levels that are in use
  Loss loss;
  Tensor parameters;
  optim::Optimizer optimizer;
  Tensor gradients;  // since the last update
  std::mutex mutex;
};

}  // namespace treadle::fields
