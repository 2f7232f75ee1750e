#include "treadle/profiler.h"

#include <gmock/gmock.h>

#include <optional>
#include <thread>
#include <vector>

#include "core/profile/events.h"

namespace treadle {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

// Each claims a millisecond.
void record_products(int count) {
  const auto now = profile::Clock::now();
  const profile::Event product{.name = "product",
                               .begin = now,
                               .end = now + std::chrono::milliseconds(1),
                               .work = {{3, 4}, 50'000'000, 2'000'000}};
  for (int index = 0; index < count; ++index) profile::record_op(product);
}

TEST(Profiler, TotalsFromManyThreadsGoOnPastTheCapOnEvents) {
  Profiler profiler;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) thread = std::jthread(record_products, 65'000);
  threads.clear();
  profiler.stop();
  record_products(1);
  EXPECT_THAT(profiler.table(),
              ContainsRegex(R"(product \[3, 4\] +260000 +260000.00 +100.0 +1000.0 +50.0 +2.0)"));
  EXPECT_THAT(profiler.table(), HasSubstr("first 250000 events, and lacks the last 10000"));
}

TEST(Profiler, AStageMayOutliveItsProfiler) {
  std::optional<Profiler> profiler(std::in_place);
  {
    const profile::Stage stage("earlier");
    profiler.emplace();
  }
  {
    const profile::Stage stage("later");
  }
  EXPECT_THAT(profiler->table(), Not(HasSubstr("earlier")));
  EXPECT_THAT(profiler->table(), ContainsRegex("later +1 "));
}

}  // namespace
}  // namespace treadle
