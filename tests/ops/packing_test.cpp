#include "ops/packing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "core/platform/memory.h"

namespace treadle {
namespace {

// Reading one row of a mapped file may map the whole huge page around it.
TEST(Packing, ReadsFewHugePagesOfALargeMatrixAtATime) {
  constexpr int64_t inputs = 256;
  constexpr int64_t rows_in_page = platform::huge_page_bytes / (inputs * 4);
  std::mutex mutex;
  std::set<int64_t> mapped_pages;
  int64_t most_mapped = 0;
  const auto read_row = [&](int64_t row, float* values) {
    std::fill_n(values, inputs, 0.5F);
    const std::lock_guard lock(mutex);
    mapped_pages.insert(row / rows_in_page);
    most_mapped = std::max(most_mapped, std::ssize(mapped_pages));
  };
  pack_rows({.type = WeightType::int8, .outputs = 16 * rows_in_page, .inputs = inputs}, read_row,
            [&] { mapped_pages.clear(); });
  EXPECT_GT(most_mapped, 0);
  EXPECT_LE(most_mapped, 6);
  EXPECT_TRUE(mapped_pages.empty());
}

}  // namespace
}  // namespace treadle
