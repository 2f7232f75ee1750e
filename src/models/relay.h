#pragma once

// Tensor parallelism has one scheduler. Rank 0 runs it, and tells the others each step, with the
// pages that have come and gone; they know nothing of requests. Its pages' addresses name theirs.

#include <memory>
#include <mutex>
#include <vector>

#include "core/platform/fork.h"
#include "models/model.h"
#include "ops/ranks.h"

namespace treadle {

// Rank 0's side. The others are let go when it is destroyed, or else when the process exits.
class Relay {
 public:
  explicit Relay(std::shared_ptr<const Ranks> ranks);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  // The decoder's states. The step must keep a log of its cache memory.
  Tensor run(const Transformer& decoder, const Step& step);

 private:
  std::vector<int64_t> message_for(const Step& step);
  void dismiss();

  std::shared_ptr<const Ranks> ranks_;
  uint64_t generation_ = platform::fork_generation();
  std::mutex mutex_;
  std::vector<CacheMemory::Page> pages_;  // that the others hold too
  bool in_step_ = false;                  // if it stays set, the ranks are out of step for good
  bool dismissed_ = false;
};

// Runs this rank's share of each step, until rank 0 lets it go.
void follow_relay(const Model& model, const Ranks& ranks);

// Throws unless every rank has loaded a model of the same shape.
void require_same_model(const Model& model, const Ranks& ranks);

}  // namespace treadle
