#include "decoding/scheduler.h"

#include <gmock/gmock.h>

#include "decoding/drafts.h"
#include "decoding/prefix_cache.h"
#include "decoding/random_model.h"

namespace treadle {
namespace {

using ::testing::ElementsAre;

constexpr int new_tokens = 600;

struct Progress {
  std::vector<size_t> lengths_when_first_ended;
  std::vector<std::vector<int32_t>> outputs;
};

Progress run_three(const Model& model, int64_t cache_pages) {
  Scheduler scheduler(model, 1, cache_pages * model.cache_layout.page_bytes());
  std::vector<Ticket> tickets;
  for (const int32_t token : {1, 2, 3}) {
    tickets.push_back(scheduler.submit(
        {.prompt = {token},
         .search = {.sampling = {.temperature = 1}, .seed = token, .max_new_tokens = new_tokens}}));
  }
  Progress progress;
  scheduler.run_until([&] { return tickets.front().done(); }, {});
  for (const Ticket& ticket : tickets) {
    progress.lengths_when_first_ended.push_back(ticket.tokens_from(0).size());
  }
  for (Ticket& ticket : tickets) {
    scheduler.run_until([&] { return ticket.done(); }, {});
    progress.outputs.push_back(ticket.take_outcome().tokens);
  }
  return progress;
}

// A request is counted as a page for its prompt, a spare one, and one for every 16 new tokens. It
// is let in with room for 512.
TEST(Scheduler, TheNewestRequestWaitsAgainWhenTheCacheIsOutgrown) {
  const Model model = testing::random_model(1, WeightType::float32);
  const Progress ample = run_three(model, 1000);
  EXPECT_THAT(ample.lengths_when_first_ended, ElementsAre(new_tokens, new_tokens, new_tokens));

  const Progress outgrown = run_three(model, 3 * (2 + 512 / 16));
  EXPECT_THAT(outgrown.lengths_when_first_ended, ElementsAre(new_tokens, new_tokens, 513));
  EXPECT_EQ(outgrown.outputs, ample.outputs);
}

TEST(Scheduler, RequestsRunOneByOneWhenNoneFitsTheCache) {
  const Model model = testing::random_model(1, WeightType::float32);
  const Progress cramped = run_three(model, 1);
  EXPECT_THAT(cramped.lengths_when_first_ended, ElementsAre(new_tokens, 0, 0));
  EXPECT_EQ(cramped.outputs, run_three(model, 1000).outputs);
}

// A step reads at most 512 rows of prompts, so the steps tell how much was read.
TEST(Scheduler, AStaticPromptIsReadOnceAndItsPagesAreShared) {
  constexpr int64_t length = 1000;
  const Model model = testing::random_model(1, WeightType::float32);
  const int64_t prompt_bytes = length / KvLayout::page_positions * model.cache_layout.page_bytes();
  Scheduler scheduler(model, 1, cache_budget({}));
  const auto run_eight = [&](int64_t static_length, int& steps) {
    std::vector<Request> requests;
    for (int32_t last = 0; last < 8; ++last) {
      requests.push_back({.prompt = std::vector<int32_t>(length, 5),
                          .static_length = static_length,
                          .search = {.max_new_tokens = 2}});
      requests.back().prompt.push_back(last);
    }
    std::vector<float> scores;
    const Monitor counting{.cancelled = [&] { return ++steps < 0; }};
    for (const Outcome& outcome : scheduler.run(requests, counting)) {
      scores.push_back(outcome.score);
    }
    return scores;
  };
  int plain = 0;
  int first = 0;
  int again = 0;
  const std::vector<float> expected = run_eight(0, plain);
  const int64_t before = memory_usage({}).in_use;
  EXPECT_EQ(run_eight(length, first), expected);
  EXPECT_EQ(run_eight(length, again), expected);
  EXPECT_GE(plain, 16);
  EXPECT_EQ(first, 4);
  EXPECT_EQ(again, 2);
  EXPECT_GE(memory_usage({}).in_use - before, prompt_bytes);
  EXPECT_LT(memory_usage({}).in_use - before, 2 * prompt_bytes);
}

TEST(Scheduler, AStreamGoesOnWhileALongPromptIsRead) {
  const Model model = testing::random_model(1, WeightType::float32);
  const Request long_one{.prompt = std::vector<int32_t>(1000, 5), .search = {.max_new_tokens = 1}};
  Scheduler scheduler(model, 1, cache_budget({}));
  const Ticket stream =
      scheduler.submit({.prompt = {1}, .search = {.max_new_tokens = 100}, .streams = true});
  scheduler.run_until([&] { return stream.tokens_from(0).size() == 1; }, {});
  const Outcome beside = scheduler.run({long_one}, {}).front();
  EXPECT_EQ(stream.tokens_from(0).size(), 1 + 8);  // a token for each chunk of 128
  stream.cancel();
  EXPECT_EQ(scheduler.run({long_one}, {}).front().score, beside.score);
}

TEST(Scheduler, ADroppedTicketFreesItsCacheWithNoFurtherStep) {
  constexpr int64_t length = 500;
  const Model model = testing::random_model(1, WeightType::float32);
  Scheduler scheduler(model, 1, cache_budget({}));
  const Request request{.prompt = std::vector<int32_t>(length, 5),
                        .search = {.max_new_tokens = 100}};
  std::optional<Ticket> dropped = scheduler.submit(request);
  Ticket other = scheduler.submit(request);
  scheduler.run_until([&] { return !other.tokens_from(0).empty(); }, {});

  const int64_t before = memory_usage({}).in_use;
  dropped.reset();
  EXPECT_GE(before - memory_usage({}).in_use, model.cache_bytes(length));
  scheduler.run_until([&] { return other.done(); }, {});
  EXPECT_EQ(other.take_outcome().tokens, scheduler.run({request}, {}).front().tokens);
}

// `stops` is called within a step, so here it stands for another thread.
TEST(Scheduler, ATicketThatIsDroppedDuringAStepIsFreedAtItsEnd) {
  constexpr int64_t length = 400;
  const Model model = testing::random_model(1, WeightType::float32);
  Scheduler scheduler(model, 1, cache_budget({}));
  std::optional<Ticket> dropped = scheduler.submit(
      {.prompt = std::vector<int32_t>(length, 5), .search = {.max_new_tokens = 100}});
  scheduler.run_until([&] { return !dropped->tokens_from(0).empty(); }, {});

  const int64_t before = memory_usage({}).in_use;
  const auto drop = [&](std::span<const int32_t> /*generated*/) {
    dropped.reset();
    return true;
  };
  scheduler.run({{.prompt = {1}, .stops = drop}}, {});
  EXPECT_GE(before - memory_usage({}).in_use, model.cache_bytes(length));
}

TEST(Scheduler, ARequestWhoseCallbackThrowsEndsAsCancelled) {
  const Model model = testing::random_model(1, WeightType::float32);
  Scheduler scheduler(model, 1, cache_budget({}));
  const auto refuse = [](const TokenEvent& /*event*/) -> bool { throw std::logic_error("no"); };
  Ticket ticket = scheduler.submit({.prompt = {1}, .on_token = refuse});
  const auto ready = [&] {
    ticket.deliver_tokens();
    return ticket.done();
  };
  EXPECT_THROW(scheduler.run_until(ready, {}), std::logic_error);

  int polls = 0;
  ASSERT_TRUE(scheduler.run_until(ready, {.cancelled = [&] { return ++polls > 10; }}));
  const Outcome outcome = ticket.take_outcome();
  EXPECT_EQ(outcome.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(outcome.tokens.size(), 1);
}

TEST(PrefixCache, TheLeastRecentlyUsedGoFirst) {
  const Model model = testing::random_model(1, WeightType::float32);
  PrefixCache prefixes(2 * model.cache_bytes(3));
  const auto keep = [&](const std::vector<int32_t>& tokens) {
    prefixes.keep(model, tokens, model.read_again(tokens, 3));
  };
  const auto known = [&](const std::vector<int32_t>& tokens) {
    return prefixes.find(model, tokens).length();
  };
  keep({1, 2, 3});
  keep({4, 5, 6});
  EXPECT_EQ(known({1, 2, 9}), 2);
  keep({7, 8, 9});
  EXPECT_EQ(known({4, 5, 6}), 0);
  EXPECT_EQ(known({1, 2, 3, 4}), 3);
  const Model other = testing::random_model(1, WeightType::float32);
  EXPECT_EQ(prefixes.find(other, std::vector{1, 2, 3}).length(), 0);
}

TEST(Drafts, LookupFollowsTheLongestMatch) {
  EXPECT_THAT(look_up(std::vector{1, 2, 3, 4, 5, 9, 2, 3, 7, 1, 2, 3}, 2), ElementsAre(4, 5));
  EXPECT_THAT(look_up(std::vector{1, 2, 1, 2}, 3), ElementsAre(1, 2, 1));
  EXPECT_THAT(look_up(std::vector{1, 2, 3, 2}, 3), ElementsAre());
}

}  // namespace
}  // namespace treadle
