#include "decoding/observer.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/vector/top_k.h"
#include "core/transfer.h"
#include "ops/normalization.h"
#include "treadle/values.h"

namespace treadle {

void Observer::want(std::span<const HeadIndex> heads) {
  for (const HeadIndex head : heads) {
    const auto place = std::ranges::lower_bound(probe_.heads, head);
    if (place == probe_.heads.end() || *place != head) probe_.heads.insert(place, head);
  }
}

void Observer::attach_to(Step& step, Device device) {
  if (probe_.heads.empty() || step.memory.empty()) return;
  const int64_t keys = std::ranges::max(step.memory, {}, &KvSpan::key_count).key_count;
  probe_.scores =
      Tensor::empty({std::ssize(probe_.heads), step.rows(), keys}, DType::float32, device);
  step.probe = &probe_;
}

std::vector<float> Observer::attention(std::span<const HeadIndex> heads, int64_t row,
                                       int64_t keys) {
  if (!scores_.defined()) scores_ = to_device(probe_.scores, {});
  std::vector<float> mean(keys);
  for (const HeadIndex head : heads) {
    const int64_t index = std::ranges::lower_bound(probe_.heads, head) - probe_.heads.begin();
    const std::span<const float> scores(
        scores_.data<float>() + index * scores_.stride(0) + row * scores_.stride(1), keys);
    const float largest = std::ranges::max(scores);
    float total = 0;
    for (const float score : scores) total += std::exp(score - largest);
    total *= static_cast<float>(heads.size());
    for (int64_t key = 0; key < keys; ++key) mean[key] += std::exp(scores[key] - largest) / total;
  }
  return mean;
}

std::vector<TokenLogProb> likeliest(std::span<const float> logits, int count) {
  const Tensor log_probs = log_softmax(Tensor::of(logits, {1, std::ssize(logits)}));
  std::vector<TokenLogProb> best;
  for (const int32_t token : cpu::top_k(logits, count)) {
    best.push_back({token, log_probs.data<float>()[token]});
  }
  return best;
}

std::vector<float> read_row(const Tensor& matrix, int64_t row) {
  std::vector<float> values(matrix.size(1));
  const std::span bytes = std::as_writable_bytes(std::span(values));
  copy_memory({bytes.data()}, {matrix.data() + row * std::ssize(bytes), matrix.device()},
              std::ssize(bytes));
  return values;
}

}  // namespace treadle
