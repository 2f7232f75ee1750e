#include "decoding/extensions.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace treadle {
namespace {

// Turns each probability p into (1 − share) × p, and adds `share` to that of `favoured`.
std::vector<Candidate> with_bias(std::vector<Candidate> candidates, std::span<const float> logits,
                                 int32_t favoured, float share) {
  if (candidates.empty()) return candidates;
  const Candidate best = candidates.front();
  const float behind = logits[favoured] - logits[best.token];
  const auto raised = [&](float log_prob) {
    return std::log((1 - share) * std::exp(log_prob + behind) + share);
  };
  std::erase_if(candidates, [&](const Candidate& other) { return other.token == favoured; });
  for (Candidate& other : candidates) {
    other.log_prob += std::log1p(-share);
    other.score += std::log1p(-share);
  }
  candidates.push_back({favoured, raised(best.log_prob), raised(best.score)});
  return candidates;
}

}  // namespace

Extension extension_of(std::span<const Hypothesis> beams, size_t parent, const Candidate& candidate,
                       const SearchOptions& options) {
  const float gain = options.renormalize ? candidate.log_prob : candidate.score;
  return {parent, candidate.token, gain, beams[parent].score + gain,
          beams[parent].log_prob + candidate.log_prob};
}

std::vector<Extension> ranked_extensions(std::span<const Hypothesis> beams,
                                         std::span<const TokenChoice> choices,
                                         const SearchOptions& options, int32_t favoured) {
  std::vector<Extension> extensions;
  extensions.reserve(beams.size() * (choices.front().candidates.size() + 1));
  for (size_t parent = 0; parent < beams.size(); ++parent) {
    const auto add = [&](std::span<const Candidate> candidates) {
      for (const Candidate& candidate : candidates) {
        extensions.push_back(extension_of(beams, parent, candidate, options));
      }
    };
    if (beams[parent].biased && favoured >= 0) {
      add(with_bias(choices[parent].candidates, beams[parent].observed->logits, favoured,
                    options.prefix_bias));
    } else {
      add(choices[parent].candidates);
    }
  }
  std::ranges::sort(extensions, {}, [](const Extension& extension) {
    return std::tuple(-extension.score, extension.parent, extension.token);
  });
  return extensions;
}

std::vector<Extension> drawn_extensions(std::span<const Extension> ranked, Sampling sampling,
                                        int count, FunctionRef<double(int draw)> uniform) {
  if (ranked.empty()) return {};
  if (sampling.top_k > 0) ranked = ranked.first(std::min<size_t>(ranked.size(), sampling.top_k));
  std::vector<double> masses;  // of each with those before it
  double mass = 0;
  for (const Extension& extension : ranked) {
    mass += std::exp(double{extension.score - ranked.front().score} / sampling.temperature);
    masses.push_back(mass);
  }
  const auto last = std::ranges::lower_bound(masses, sampling.top_p * mass);
  std::vector<Extension> drawn;
  for (int draw = 0; draw < count; ++draw) {
    const auto reached = std::upper_bound(masses.begin(), last, uniform(draw) * *last);
    drawn.push_back(ranked[reached - masses.begin()]);
  }
  return drawn;
}

}  // namespace treadle
