#include "text/sentences.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "text/unicode.h"

namespace treadle {
namespace {

using ::testing::IsEmpty;

// "|" marks where `marked` should be split.
void expect_sentences(std::string marked) {
  std::vector<std::string> expected;
  for (size_t begin = 0; begin < marked.size();) {
    const size_t end = std::min(marked.find('|', begin), marked.size());
    expected.emplace_back(trim(std::string_view(marked).substr(begin, end - begin)));
    marked.erase(end, 1);
    begin = end;
  }
  EXPECT_THAT(split_sentences(marked), ::testing::ElementsAreArray(expected));
}

TEST(Sentences, EndAtStopsBeforeACapital) {
  expect_sentences("  One.| Two?!|  Three...| 4 more.| Élan is last  ");
  expect_sentences("It is Bob's.| It was 1999.| See example.io.| No.| Never.");
  expect_sentences("Это дом.| ¿Qué es?| यह घर है।| वह भी।");
  EXPECT_THAT(split_sentences(" \u00A0\t"), IsEmpty());
}

TEST(Sentences, DoNotEndAtAbbreviationsInitialsOrNumbers) {
  expect_sentences("Dr. J. R. Smith of the U.S. Navy paid 3.50 on Jan. 5, e.g. for No. 7.");
  expect_sentences("1. Er kam am 3. Mai, z. B. mit Prof. Kurz bzw. Frau Lang.");
  expect_sentences("Wait... what? he asked . . . and left.");
}

TEST(Sentences, KeepTheirQuotationMarks) {
  expect_sentences("He said \"Go.\"| \"Why?\" she asked.| (No idea.)| Fine.");
  expect_sentences("« Il pleut. »| Elle part.| »Gut.«| „Ja.“| Ende.");
}

TEST(Sentences, NeedNoSpaceAfterAWideStop) {
  expect_sentences("你好。|“好吗？”|很好！|「行く。」と言った。");
}

TEST(Unicode, TrimsEveryKindOfSpace) {
  EXPECT_EQ(trim("\u3000\t a b\u00A0\u2028\r\n"), "a b");
  EXPECT_TRUE(is_blank("\u0085 "));
  EXPECT_FALSE(is_blank("\u200B"));
  EXPECT_EQ(trim(" \xA0 "), "\xA0");
}

TEST(Unicode, LowersAnyScript) {
  EXPECT_EQ(to_lower("ÀB Дİ 中"), "àb дi\u0307 中");
}

}  // namespace
}  // namespace treadle
