#include "decoding/scheduler.h"

#include <gmock/gmock.h>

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
TEST(Scheduler, OnlyTheOldestRequestGoesOnWhenTheCacheIsOutgrown) {
  const Model model = testing::random_model(1, WeightType::float32);
  const Progress ample = run_three(model, 1000);
  EXPECT_THAT(ample.lengths_when_first_ended, ElementsAre(new_tokens, new_tokens, new_tokens));

  const Progress outgrown = run_three(model, 3 * (2 + 512 / 16));
  EXPECT_THAT(outgrown.lengths_when_first_ended, ElementsAre(new_tokens, 513, 513));
  EXPECT_EQ(outgrown.outputs, ample.outputs);
}

TEST(Scheduler, RequestsRunOneByOneWhenNoneFitsTheCache) {
  const Model model = testing::random_model(1, WeightType::float32);
  const Progress cramped = run_three(model, 1);
  EXPECT_THAT(cramped.lengths_when_first_ended, ElementsAre(new_tokens, 0, 0));
  EXPECT_EQ(cramped.outputs, run_three(model, 1000).outputs);
}

}  // namespace
}  // namespace treadle
