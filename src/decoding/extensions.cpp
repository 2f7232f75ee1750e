#include "decoding/extensions.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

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
                                        int count, FunctionRef<double(size_t rank)> uniform) {
  if (ranked.empty()) return {};
  if (sampling.top_k > 0) ranked = ranked.first(std::min<size_t>(ranked.size(), sampling.top_k));
  const auto exponent = [&](size_t rank) {
    return double{ranked[rank].score - ranked.front().score} / sampling.temperature;
  };
  double left = 0;  // of the mass that top-p keeps
  for (size_t rank = 0; rank < ranked.size(); ++rank) left += std::exp(exponent(rank));
  left *= sampling.top_p;
  std::vector<std::pair<double, size_t>> keys;
  for (size_t rank = 0; rank < ranked.size() && (rank == 0 || left > 0); ++rank) {
    left -= std::exp(exponent(rank));
    const double exponential = -std::log(std::max(uniform(rank), 0x1p-53));
    // Gumbel noise draws one exactly. For several, CTranslate2 adds the exponential itself.
    keys.emplace_back(exponent(rank) + (count == 1 ? -std::log(exponential) : exponential), rank);
  }
  const auto end = keys.begin() + std::min<int64_t>(count, std::ssize(keys));
  std::partial_sort(keys.begin(), end, keys.end(), std::greater());
  std::vector<Extension> drawn;
  for (const auto& [key, rank] : std::span(keys.begin(), end)) drawn.push_back(ranked[rank]);
  return drawn;
}

}  // namespace treadle
