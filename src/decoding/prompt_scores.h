#pragma once

#include <vector>

#include "decoding/request.h"

namespace treadle {

// Gathers what a request asks of its prompt, log-probabilities and logits, as the chunks are read.
class PromptScores {
 public:
  // Both must outlive it.
  PromptScores(const Request& request, const Model& model) : request_(request), model_(model) {}

  // How much of the prompt the model must read for them.
  int64_t needed_length() const;

  // Takes the final states of the next chunk, which starts at `first_position`. Returns false if
  // its logits aren't finite.
  bool read(const Tensor& states, int64_t first_position);
  // The prompt is to be read again from its start.
  void restart() { log_probs_.clear(); }

  void add_to(Outcome& outcome) const;

 private:
  bool read_logits(const Tensor& states, int64_t first_position);
  bool read_log_probs(const Tensor& states, int64_t first_position);

  const Request& request_;
  const Model& model_;
  std::vector<float> log_probs_;
  Tensor logits_;
};

}  // namespace treadle
