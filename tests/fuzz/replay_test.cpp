// Each file in inputs/TARGET/ is an input, after a first line that holds a part of the error that
// it must give, or "accepted".

#include <gmock/gmock.h>

#include <set>

#include "core/platform/files.h"
#include "formats/json.h"
#include "fuzz/mutator.h"
#include "fuzz/targets.h"

namespace treadle::fuzz {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> inputs_of(const Target& target) {
  const fs::path folder = fs::path(TREADLE_SOURCE_DIR) / "tests/fuzz/inputs" / target.name;
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

class Replay : public ::testing::TestWithParam<Target> {};

TEST_P(Replay, EachInputHasItsOutcome) {
  int accepted = 0;
  for (const fs::path& path : inputs_of(GetParam())) {
    SCOPED_TRACE(path);
    const std::string input = platform::read_file(path, 1 << 20);
    const std::string expected = input.substr(0, input.find('\n'));
    const std::string error = run_target(GetParam(), input);
    if (expected == "accepted") {
      EXPECT_EQ(error, "");
      ++accepted;
    } else {
      EXPECT_THAT(error, ::testing::HasSubstr(expected));
    }
  }
  EXPECT_GT(accepted, 0) << "nothing shows that the target gets past its parser";
}

INSTANTIATE_TEST_SUITE_P(, Replay, ::testing::ValuesIn(targets().begin(), targets().end()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(Bundle, HoldsOnlyFilesThatStayInTheirFolder) {
  const Files files = unbundle("note\n@@ ../a\nx\n@@ /b\nx\n@@ c/d\n\n1\n\n@@ e\n\n");
  EXPECT_EQ(bundle(files), "@@ c/d\n\n1\n\n@@ e\n\n");
}

TEST(Mutator, KeepsJsonValid) {
  Mutator mutator({"key"}, [](uint8_t* /*data*/, size_t size, size_t /*most*/) { return size; });
  std::set<std::string> results;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    Files files{{"config.json", R"({"a":[1,"b,\"]"],"c":{"d":null}})"}};
    mutator.mutate(files, seed);
    results.insert(Json::parse(files[0].bytes, files[0].bytes).dump());
  }
  EXPECT_GT(results.size(), 100);
}

}  // namespace
}  // namespace treadle::fuzz
