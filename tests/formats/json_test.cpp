#include "formats/json.h"

#include "support/errors.h"

namespace treadle {
namespace {

Json parsed(std::string_view text) {
  return Json::parse(text, "file");
}

TEST(Json, KeepsEveryKindOfValueInItsPlace) {
  const std::string text = R"({"":"","a":[[],{},[1,[-2,{"b":[0.5]}],null],true],)"
                           R"("c":{"d":"\u0000é","e":18446744073709551615}})";
  const Json json = parsed(text);
  EXPECT_EQ(json.dump(), text);
  EXPECT_EQ(json["a"].at(2).at(1).at(1)["b"].at(0).as<double>(), 0.5);
  EXPECT_EQ(json["c"]["d"].as<std::string>(), std::string("\0é", 3));
  EXPECT_EQ(parsed("9007199254740993").as<int64_t>(), 9007199254740993);
}

TEST(Json, OrdersMembersByKeyAndKeepsTheLastOfARepeatedOne) {
  const Json json = parsed(R"({"b": 1, "é": 2, "a": {"x": 3}, "b": 4, "a": 5, "b": null})");
  EXPECT_EQ(json.dump(), R"({"a":5,"b":null,"é":2})");
  EXPECT_EQ(json["é"].as<int32_t>(), 2);
  EXPECT_TRUE(json.contains("b"));
  EXPECT_FALSE(json.contains("aa"));
  EXPECT_TRUE(json["z"]["y"].is_null());
}

TEST(Json, QuotesOnlyTheStartOfANumberThatOverflows) {
  try {
    parsed(std::string(100'000, '1'));
    ADD_FAILURE();
  } catch (const FormatError& error) {
    EXPECT_LT(std::string_view(error.what()).size(), 400);
  }
}

TEST(Json, NamesAValueOfTheWrongType) {
  const Json json = parsed(R"({"list": [], "half": 1.5, "large": 2147483648, "word": "a"})");
  EXPECT_ERROR(json["list"].as<bool>(), FormatError, "must be true or false, not this array");
  EXPECT_ERROR(json["half"].as<int64_t>(), FormatError, "must be a 64-bit integer, not 1.5");
  EXPECT_ERROR(json["large"].as<int32_t>(), FormatError, "32-bit integer, not 2147483648");
  EXPECT_ERROR(json["word"].as<float>(), FormatError, R"("word" must be a number, not "a")");
  EXPECT_ERROR(json["other"].as<std::string>(), FormatError, R"(file: "other" is missing)");
}

}  // namespace
}  // namespace treadle
