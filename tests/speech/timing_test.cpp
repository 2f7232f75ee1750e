#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "tasks/speech/whisper/alignment.h"
#include "tasks/speech/whisper/segments.h"
#include "treadle/views.h"

namespace treadle {
namespace {

using ::testing::ElementsAre;

constexpr int32_t zero = 1000;  // the first timestamp token

WindowText split(const std::vector<int32_t>& tokens) {
  return split_at_timestamps(tokens, zero, 500);
}

// Five seconds with bursts of noise, like syllables, in the given frames.
Activity bursts(const std::vector<FrameRange>& ranges) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> draw(-0.2F, 0.2F);
  std::vector<float> samples(80000);
  for (const auto& [begin, end] : ranges) {
    std::generate(&samples[begin * 160], &samples[end * 160], [&] { return draw(random); });
  }
  return Activity::detect(samples);
}

TEST(Segments, TimestampsEncloseText) {
  const WindowText text = split({zero, 1, 2, zero + 50, zero + 60, 3, zero + 900});
  ASSERT_EQ(text.closed.size(), 2);
  EXPECT_EQ(text.closed[0].frames, FrameRange(0, 100));
  EXPECT_THAT(text.closed[0].tokens, ElementsAre(1, 2));
  EXPECT_EQ(text.closed[1].frames, FrameRange(120, 500));
  EXPECT_FALSE(text.open);
}

TEST(Segments, LastSegmentMayStayOpen) {
  const WindowText marked = split({zero, 1, zero + 50, zero + 55});
  EXPECT_EQ(marked.open.value().frames, FrameRange(110, 500));
  EXPECT_THAT(marked.open.value().tokens, ElementsAre());
  EXPECT_THAT(split({zero, 1, zero + 50, zero + 50, 2}).open.value().tokens, ElementsAre(2));
  EXPECT_FALSE(split({}).open);
}

TEST(Segments, RangeShrinksToItsSpeech) {
  const FrameRange fitted = fit_to_speech({0, 450}, bursts({{200, 230}, {240, 300}}));
  EXPECT_NEAR(fitted.begin, 195, 5);
  EXPECT_NEAR(fitted.end, 305, 5);
  EXPECT_EQ(fit_to_speech({10, 90}, bursts({})), FrameRange(10, 90));
}

TEST(Segments, ScrapOfANeighbourIsDroppedButAShortFirstWordIsNot) {
  const Activity activity = bursts({{50, 110}, {300, 380}});
  EXPECT_NEAR(fit_to_speech({100, 400}, activity).begin, 295, 5);
  EXPECT_NEAR(fit_to_speech({40, 400}, activity).begin, 45, 5);
  EXPECT_NEAR(fit_to_speech({40, 310}, activity).end, 115, 5);
}

TEST(Alignment, FollowsTheAttentionThroughNoiseAndAPositionThatDrawsEveryToken) {
  const std::vector<int64_t> starts{0, 12, 20, 45, 53, 80};
  const int64_t tokens = 5;
  std::mt19937 random(1);
  std::uniform_real_distribution<float> draw(0, 0.5F);
  std::vector<float> scores;
  for (int64_t row = 0; row < 3 * tokens; ++row) {
    for (int64_t position = 0; position < 100; ++position) {
      const bool spoken = position >= starts[row % tokens] && position < starts[row % tokens + 1];
      scores.push_back(draw(random) + (spoken ? 4.0F : 0) + (position == 30 ? 6.0F : 0));
    }
  }
  const std::vector<int64_t> found =
      align_tokens(slice(Tensor::of(scores, {3, tokens, 100}), 2, 0, 80));
  ASSERT_EQ(found.size(), tokens);
  for (int64_t token = 0; token < tokens; ++token) EXPECT_NEAR(found[token], starts[token], 1);
}

TEST(Alignment, CopesWithFewerPositionsThanTokens) {
  EXPECT_THAT(align_tokens(Tensor::zeros({2, 3, 1})), ElementsAre(0, 0, 0));
  EXPECT_THAT(align_tokens(Tensor::zeros({2, 3, 0})), ElementsAre(0, 0, 0));
  EXPECT_THAT(align_tokens(Tensor::zeros({2, 1, 2})), ElementsAre(0));
}

}  // namespace
}  // namespace treadle
