#pragma once

#include <span>
#include <vector>

#include "nn/step.h"
#include "treadle/options.h"

namespace treadle {

// Reads out of one step what some hypotheses need to see of it: cross-attention, and logits.
class Observer {
 public:
  // Before the step is run, names heads whose attention will be read.
  void want(std::span<const HeadIndex> heads);
  // Makes the step record those, if there are any. The observer must outlast its run.
  void attach_to(Step& step, Device device);

  // The mean of some heads' attention over the `keys` positions of a row's source.
  std::vector<float> attention(std::span<const HeadIndex> heads, int64_t row, int64_t keys);

 private:
  CrossAttentionProbe probe_;
  Tensor scores_;  // on the CPU
};

// The likeliest of a row of logits, best first. There are fewer if the rest are banned.
std::vector<TokenLogProb> likeliest(std::span<const float> logits, int count);

// A row of a contiguous float32 matrix on any device.
std::vector<float> read_row(const Tensor& matrix, int64_t row);

}  // namespace treadle
