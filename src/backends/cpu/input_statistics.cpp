#include "backends/cpu/input_statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace treadle::cpu {
namespace {

// A value for each output of a panel. Sums stay apart by output for as long as they can, so that
// the compiler vectorizes them.
using Lanes = std::array<float, panel_width>;

double total(const Lanes& lanes) {
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

void set_means(std::span<const SampledPanel> samples, std::span<float> means) {
  int64_t outputs = 0;
  for (const SampledPanel& sample : samples) outputs += sample.outputs;
  for (int64_t input = 0; input < std::ssize(means); ++input) {
    Lanes sums{};
    for (const SampledPanel& sample : samples) {
      const float* values = sample.values + input * panel_width;
      for (int64_t lane = 0; lane < panel_width; ++lane) sums[lane] += values[lane];
    }
    means[input] = static_cast<float>(total(sums) / static_cast<double>(outputs));
  }
}

// Each output has scales of its own, so each counts the same, whatever the size of its weights.
Lanes output_shares(const SampledPanel& sample, std::span<const float> means) {
  Lanes squares{};
  for (int64_t input = 0; input < std::ssize(means); ++input) {
    for (int64_t lane = 0; lane < panel_width; ++lane) {
      const float deviation = sample.values[input * panel_width + lane] - means[input];
      squares[lane] += deviation * deviation;
    }
  }
  Lanes shares{};
  for (int64_t lane = 0; lane < sample.outputs; ++lane) shares[lane] = 1 / (squares[lane] + 1e-30F);
  return shares;
}

std::vector<double> deviations(std::span<const SampledPanel> samples,
                               std::span<const float> means) {
  std::vector<Lanes> shares;
  for (const SampledPanel& sample : samples) shares.push_back(output_shares(sample, means));
  std::vector<double> result;
  for (int64_t input = 0; input < std::ssize(means); ++input) {
    Lanes squares{};
    for (size_t index = 0; index < samples.size(); ++index) {
      for (int64_t lane = 0; lane < panel_width; ++lane) {
        const float deviation = samples[index].values[input * panel_width + lane] - means[input];
        squares[lane] += deviation * deviation * shares[index][lane];
      }
    }
    result.push_back(std::sqrt(total(squares)));
  }
  return result;
}

}  // namespace

void set_means_and_spreads(std::span<const SampledPanel> samples, int64_t inputs,
                           const PackedLayout& layout) {
  // The power of an input's deviation that moves to the activations. Against float32, gpt2, SmolLM2
  // and the T5s diverge least between 0.5 and 1; at 0, gpt2 diverges twenty times as much.
  const double moved = layout.type == WeightType::int4 ? 0.5 : 0.75;
  std::fill_n(layout.means(), 2 * layout.depth, 0.0F);
  const std::span means(layout.means(), inputs);
  set_means(samples, means);
  const std::vector<double> sizes = deviations(samples, means);
  const double typical = std::reduce(sizes.begin(), sizes.end()) / static_cast<double>(inputs);
  for (int64_t input = 0; input < inputs; ++input) {
    const double ratio = typical > 0 && std::isfinite(typical) ? sizes[input] / typical : 1;
    layout.spreads()[input] =
        static_cast<float>(std::pow(std::clamp(ratio, 1.0 / 16, 16.0), moved));
  }
}

}  // namespace treadle::cpu
