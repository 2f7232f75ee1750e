#pragma once

#include <optional>
#include <set>
#include <string>

#include "formats/adapter.h"
#include "models/model.h"
#include "models/weights.h"

namespace treadle {

// Gives an adapter's pairs to a model's modules while it loads. An adapter that doesn't fit the
// model exactly is an ArgumentError.
class AdapterFit {
 public:
  // `model` names the model in messages. Warns if the adapter names another on the hub as its base.
  AdapterFit(Adapter adapter, std::string model);

  const Adapter& adapter() const { return adapter_; }
  // The update shares the pair's tensors.
  std::optional<LowRankUpdate> update_for(const LinearModule& module);
  // Once the model is loaded.
  void require_all_used() const;

 private:
  [[noreturn]] void refuse(const std::string& reason) const;

  Adapter adapter_;
  std::string model_;
  std::set<std::string> used_;
};

// Loads a model with `adapter`, a folder or a name, merged into its weights. It may be empty.
Model load_merged(Checkpoint checkpoint, const Json& config, LoadOptions options,
                  const std::string& model, const std::string& adapter);
// The same with the adapter beside the weights, which `options.packed` may then share.
Model load_adapted(Checkpoint checkpoint, const Json& config, LoadOptions options,
                   const std::string& model, const std::string& adapter);

}  // namespace treadle
