// Runs the networks for the beams of all utterances at once, each at its own frame.

#include <cmath>

#include "decoding/transducer_frontier.h"
#include "ops/layer_checks.h"
#include "transducer/batch.h"
#include "treadle/autograd.h"
#include "treadle/functional.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

constexpr int64_t max_beam_size = 1024;
constexpr int64_t most_labels_per_frame = 10'000;

class Searcher {
 public:
  Searcher(std::string_view op, const Tensor& encoder, const Networks& networks,
           const SearchOptions& options)
      : op_(op), encoder_(encoder), networks_(networks), options_(options) {
    require_defined(encoder, op);
    if (encoder.rank() < 2) {
      fail<ArgumentError>("{}: the encoder's output must be [batch, frames, ...], not {}", op,
                          encoder.shape());
    }
    if (!networks.predict || !networks.join) fail<ArgumentError>("{}: a network is missing", op);
    if (options.symbols.blank < 0) {
      fail<ArgumentError>("{}: blank is the predictor's first input, so it can't be {}", op,
                          options.symbols.blank);
    }
    require_between(op, "max_labels_per_frame", static_cast<double>(options.max_labels_per_frame),
                    1, most_labels_per_frame);
  }

  std::vector<std::vector<Hypothesis>> run(const Tensor& lengths, int64_t beam_size) {
    const NoGrad no_history;
    const Tensor counts = host_list(op_, "lengths", lengths, {encoder_.size(0)});
    require_values(counts, op_);
    const Beam start{.prediction = predicted({options_.symbols.blank}, {})[0]};
    for (int64_t index = 0; index < encoder_.size(0); ++index) {
      frontiers_.emplace_back(
          checked_length(op_, "lengths", counts, index, encoder_.size(1), "frames"), beam_size,
          options_.max_labels_per_frame, start);
    }
    while (step()) {
    }
    std::vector<std::vector<Hypothesis>> results;
    for (const Frontier& frontier : frontiers_) results.push_back(frontier.hypotheses());
    return results;
  }

 private:
  using Prediction = std::shared_ptr<const Tensors>;

  bool step() {
    std::vector<Beam*> beams;
    std::vector<int64_t> utterances;
    std::vector<int64_t> frames;
    for (size_t index = 0; index < frontiers_.size(); ++index) {
      if (frontiers_[index].finished()) continue;
      for (Beam& beam : frontiers_[index].beams()) {
        beams.push_back(&beam);
        utterances.push_back(static_cast<int64_t>(index));
        frames.push_back(frontiers_[index].frame());
      }
    }
    if (beams.empty()) return false;
    refresh(beams);
    const Shape rows{std::ssize(beams)};
    const Tensor logits =
        networks_.join(index(encoder_, {from_values(utterances, rows), from_values(frames, rows)}),
                       stacked(beams, 0));
    if (!logits.defined() || logits.rank() != 2 || logits.size(0) != rows[0]) {
      fail<ArgumentError>("{}: join must give logits [{}, columns], not {}", op_, rows[0],
                          describe(logits));
    }
    const Recipe recipe = Recipe::of(op_, logits.size(1), {.symbols = options_.symbols});
    const Tensor scores = log_probabilities(recipe.alphabet, logits);
    const float* next = scores.data<float>();
    for (int64_t at = 0; at < rows[0] * logits.size(1); ++at) {
      if (!std::isnan(next[at])) continue;
      fail<NumericError>("{}: join gave logits that aren't finite, for frame {} of utterance {}",
                         op_, frames[at / logits.size(1)], utterances[at / logits.size(1)]);
    }
    for (Frontier& frontier : frontiers_) {
      if (frontier.finished()) continue;
      const float* own = std::exchange(next, next + frontier.beams().size() * logits.size(1));
      frontier.advance(recipe, own);
    }
    return true;
  }

  // Gives the predictor the tokens that it hasn't seen.
  void refresh(std::vector<Beam*> beams) const {
    std::erase_if(beams, [](const Beam* beam) { return !beam->fresh; });
    if (beams.empty()) return;
    std::vector<int64_t> tokens;
    for (const Beam* beam : beams) tokens.push_back(beam->emission.token);
    Tensors state;
    for (size_t part = 1; part < beams[0]->prediction->size(); ++part)
      state.push_back(stacked(beams, part));
    const std::vector<Prediction> predictions = predicted(tokens, state);
    if (predictions[0]->size() != state.size() + 1) {
      fail<ArgumentError>("{}: predict gave a state of {} tensors, and then one of {}", op_,
                          state.size(), predictions[0]->size() - 1);
    }
    for (size_t row = 0; row < beams.size(); ++row) {
      beams[row]->prediction = predictions[row];
      beams[row]->fresh = false;
    }
  }

  std::vector<Prediction> predicted(const std::vector<int64_t>& tokens,
                                    const Tensors& state) const {
    const int64_t rows = std::ssize(tokens);
    const Tensors parts = networks_.predict(from_values(tokens, {rows}, encoder_.device()), state);
    if (parts.empty()) fail<ArgumentError>("{}: predict gave no output", op_);
    for (const Tensor& part : parts) {
      if (part.defined() && part.rank() > 0 && part.size(0) == rows) continue;
      fail<ArgumentError>(
          "{}: predict's output and state must have a row for each of its {} tokens along their "
          "first axis, but one is {}",
          op_, rows, describe(part));
    }
    std::vector<Prediction> predictions;
    for (int64_t row = 0; row < rows; ++row) {
      Tensors own;
      for (const Tensor& part : parts) own.push_back(select(part, 0, row));
      predictions.push_back(std::make_shared<const Tensors>(std::move(own)));
    }
    return predictions;
  }

  static Tensor stacked(const std::vector<Beam*>& beams, size_t part) {
    Tensors rows;
    for (const Beam* beam : beams) rows.push_back((*beam->prediction)[part]);
    return stack(rows);
  }

  Tensor log_probabilities(const Alphabet& alphabet, const Tensor& logits) const {
    require_floating(logits, op_);
    Tensors parts;
    for (int softmax = 0; softmax < alphabet.softmaxes(); ++softmax) {
      const Tensor own = slice(logits, 1, alphabet.begin_of(softmax), alphabet.end_of(softmax));
      parts.push_back(nn::log_softmax(astype(own, DType::float32)));
    }
    return readable(concat(parts, 1), DType::float32);
  }

  std::string_view op_;
  const Tensor& encoder_;
  const Networks& networks_;
  const SearchOptions& options_;
  std::vector<Frontier> frontiers_;
};

}  // namespace

std::vector<Hypothesis> greedy_search(const Tensor& encoder, const Tensor& lengths,
                                      const Networks& networks, const SearchOptions& options) {
  std::vector<Hypothesis> best;
  for (auto& found : Searcher("greedy_search", encoder, networks, options).run(lengths, 0))
    best.push_back(std::move(found[0]));
  return best;
}

std::vector<std::vector<Hypothesis>> beam_search(const Tensor& encoder, const Tensor& lengths,
                                                 const Networks& networks, int64_t beam_size,
                                                 const SearchOptions& options) {
  require_between("beam_search", "beam_size", static_cast<double>(beam_size), 1, max_beam_size);
  return Searcher("beam_search", encoder, networks, options).run(lengths, beam_size);
}

}  // namespace treadle::transducer
