// The C++ interface, also for the sanitizers. tests/python compares every option with a reference.

#include "treadle/transducer.h"

#include <gtest/gtest.h>

#include <cmath>

#include "transducer/batch.h"
#include "transducer/patches.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/functional.h"
#include "treadle/random.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

Tensor integers(const std::vector<int64_t>& values, const Shape& shape) {
  return from_values(values, shape);
}

Transcripts two_utterances() {
  return {integers({1, 2, 1, 2, 9, 9}, {2, 3}), integers({3, 4}, {2}), integers({3, 1}, {2})};
}

Tensor noise(const Shape& shape) {
  return random::normal(shape, 0, 1, DType::float64, random::State(count_of(shape)));
}

double number(const Tensor& x) {
  return to_vector<double>(x).at(0);
}

TEST(Transducer, ZeroLogitsGiveTheClosedFormInEveryDtype) {
  // 10 paths of 6 steps, and 4 of 5.
  const double expected = 11 * std::log(19.0) - std::log(10.0 * 4);
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    const Tensor logits = parameter(zeros({2, 4, 4, 19}, dtype));
    const Tensor loss = rnnt_loss(logits, two_utterances(), {.reduction = Reduction::sum});
    EXPECT_NEAR(number(loss), expected, 1e-5);
    backward(loss);
    EXPECT_NEAR(number(sum(select(grad_of(logits), 3, 0), {}, DType::float64)), 11.0 / 19 - 7,
                0.02);
  }
}

TEST(Transducer, EachTopologyPassesGradientChecksOfTheSecondOrder) {
  for (const Symbols& symbols : {Symbols{}, Symbols{.blank = -1, .big_blank_durations = {2}},
                                 Symbols{.durations = {0, 1, 2}}}) {
    const auto loss = [&](const Tensors& x) -> Tensors {
      return {rnnt_loss(x[0], two_utterances(), {.symbols = symbols, .delay_penalty = 0.1})};
    };
    EXPECT_NO_THROW(check_gradients(loss, {noise({2, 4, 4, 6})}, {.order = 2}));
  }
}

TEST(Transducer, TheJoinerAndTheWidestBandGiveTheLossOfTheLogits) {
  const Joiner joiner{noise({2, 4, 17}), noise({2, 5, 17}), noise({3, 17}), noise({3})};
  const Transcripts lists = two_utterances();
  const auto logits_of = [&](const Tensor& predictor) {
    return nn::linear(tanh(expand_dims(joiner.encoder, 2) + predictor), joiner.weight, joiner.bias);
  };
  const double expected = number(rnnt_loss(logits_of(expand_dims(joiner.predictor, 1)), lists));
  EXPECT_NEAR(number(joiner_loss(joiner, lists)), expected, 1e-10);

  const Tensor occupancy = simple_loss(joiner.encoder, joiner.predictor, lists).occupancy;
  const auto pruned = [&](int64_t width) {
    const Tensor ranges = prune_ranges(occupancy, lists.logit_lengths, lists.target_lengths, width);
    return number(pruned_loss(logits_of(prune(joiner.predictor, ranges)), ranges, lists));
  };
  EXPECT_NEAR(pruned(100), expected, 1e-10);
  EXPECT_GT(pruned(1), expected);
  EXPECT_LT(pruned(1), HUGE_VAL);
}

TEST(Transducer, TheJoinerPassesAGradientCheckWithDropout) {
  const auto loss = [](const Tensors& x) -> Tensors {
    random::seed(1);
    return {joiner_loss({x[0], x[1], x[2], {}, Joiner::Activation::tanh, 0.5}, two_utterances())};
  };
  EXPECT_NO_THROW(check_gradients(loss, {noise({2, 4, 3}), noise({2, 5, 3}), noise({4, 3})}));
}

TEST(Transducer, PatchesCoverEachWantedCellOnce) {
  const Shape cells{2, 9, 8};
  const Transcripts transcripts{ones({2, 7}, DType::int64), integers({9, 6}, {2}),
                                integers({7, 4}, {2})};
  const Batch batch(Recipe::of("test", 2, {}), cells, Lists::of("test", cells, transcripts));
  const Lattices& lattices = batch.on_host();
  for (int64_t most = 1; most < 80; ++most) {
    const Tensor wanted = random::bernoulli(cells, 0.2, random::State(most));
    std::vector<int> visits(lattices.cell_count);
    for (const Patch& patch : patches_of(lattices, wanted.data<bool>(), most)) {
      EXPECT_LE(lattices.rows_of(patch), most);
      for (int64_t row = 0; row < lattices.rows_of(patch); ++row)
        ++visits.at(lattices.cell_at(patch, row).index);
    }
    for (int64_t row = 0; row < lattices.cell_count; ++row) {
      const int real = lattices.cell_at(Patch{}, row).index == none ? 0 : 1;
      EXPECT_LE(visits[row], real);
      EXPECT_GE(visits[row], wanted.data<bool>()[row] ? real : 0);
    }
  }
}

// Each frame asks for one token, unless that was the last one emitted.
TEST(Transducer, SearchAndAlignmentRecoverWhatTheFramesSay) {
  const Tensor encoder = one_hot(integers({1, 1, 0, 2, 1}, {1, 5}), 3);
  const Networks networks{
      [](const Tensor& tokens, const Tensors& /*state*/) { return Tensors{one_hot(tokens, 3)}; },
      [](const Tensor& frame, const Tensor& last) {
        return 20 * frame * (1 - last) + 10 * one_hot(integers({0}, {}), 3);
      }};
  const Tensor frames = integers({5}, {1});
  const Hypothesis greedy = greedy_search(encoder, frames, networks).at(0);
  EXPECT_EQ(greedy.tokens, (std::vector<int64_t>{1, 2, 1}));
  EXPECT_EQ(greedy.frames, (std::vector<int64_t>{0, 3, 4}));
  EXPECT_EQ(beam_search(encoder, frames, networks).at(0).at(0).frames, greedy.frames);

  const Tensor logits =
      networks.join(expand_dims(encoder, 2), one_hot(integers({0, 1, 2, 1}, {4}), 3));
  const Alignment path =
      forced_align(logits, {integers(greedy.tokens, {1, 3}), frames, integers({3}, {1})});
  EXPECT_EQ(to_vector<int64_t>(path.frames), greedy.frames);
  EXPECT_NEAR(number(path.scores), greedy.score, 1e-5);
}

}  // namespace
}  // namespace treadle::transducer
