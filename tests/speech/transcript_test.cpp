#include "treadle/transcript.h"

#include <gtest/gtest.h>

#include <cmath>

#include "formats/json.h"
#include "support/errors.h"

namespace treadle {
namespace {

using enum TranscriptFormat;

Transcript saying(const std::string& text, double end = 1) {
  return {.text = text, .segments = {{.start = 0, .end = end, .text = text}}};
}

// Word i lasts from i to i + 0.5 seconds.
Transcript with_words(const std::vector<std::string>& texts) {
  Segment segment;
  for (const std::string& text : texts) {
    const auto start = static_cast<double>(segment.words.size());
    segment.words.push_back({start, start + 0.5, " " + text, 0.25F});
  }
  return {.segments = {segment}};
}

TEST(Transcript, EachFormatHasItsLayout) {
  const Transcript transcript{.segments = {{.start = 0.5, .end = 59.9996, .text = " Hello."},
                                           {.start = 3661.25, .end = 3662, .text = " Bye."}}};
  EXPECT_EQ(format_transcript(transcript, txt), "Hello.\nBye.\n");
  EXPECT_EQ(format_transcript(transcript, tsv),
            "start\tend\ttext\n500\t60000\tHello.\n3661250\t3662000\tBye.\n");
  EXPECT_EQ(format_transcript(transcript, srt),
            "1\n00:00:00,500 --> 00:01:00,000\nHello.\n\n"
            "2\n01:01:01,250 --> 01:01:02,000\nBye.\n\n");
  EXPECT_EQ(format_transcript(transcript, vtt),
            "WEBVTT\n\n00:00:00.500 --> 00:01:00.000\nHello.\n\n"
            "01:01:01.250 --> 01:01:02.000\nBye.\n\n");
}

TEST(Transcript, NothingSaidGivesValidEmptyFiles) {
  EXPECT_EQ(format_transcript({}, txt), "");
  EXPECT_EQ(format_transcript(saying(" "), srt), "");
  EXPECT_EQ(format_transcript({}, vtt), "WEBVTT\n\n");
  EXPECT_EQ(Json::parse(format_transcript({}, json), "json")["segments"].size(), 0);
}

TEST(Transcript, CuesSplitAtWordTimes) {
  const Transcript transcript = with_words({"one", "two", "three", "four", "five", "six", "seven"});
  EXPECT_EQ(format_transcript(transcript, srt, {.max_line_width = 10}),
            "1\n00:00:00,000 --> 00:00:03,500\none two\nthree four\n\n"
            "2\n00:00:04,000 --> 00:00:06,500\nfive six\nseven\n\n");
  EXPECT_EQ(format_transcript(transcript, srt, {.max_line_width = 0}),
            "1\n00:00:00,000 --> 00:00:06,500\none two three four five six seven\n\n");
}

TEST(Transcript, CuesEndWithAClauseAndLeaveNoWordAlone) {
  const SubtitleOptions narrow{.max_line_width = 10, .max_lines = 1};
  EXPECT_THAT(format_transcript(with_words({"a", "b", "c,", "d", "e", "f", "g"}), srt, narrow),
              ::testing::HasSubstr("\na b c,\n"));
  EXPECT_THAT(format_transcript(with_words({"a", "b", "c", "d", "e", "f"}), srt, narrow),
              ::testing::HasSubstr("\nd e f\n"));
}

TEST(Transcript, ABriefStartOfAClauseJoinsTheNextSegment) {
  const auto cues = [](const std::string& first, double end, double next_start) {
    return format_transcript({.segments = {{.start = 0, .end = end, .text = first},
                                           {.start = next_start, .end = 4, .text = " long ago."}}},
                             srt);
  };
  EXPECT_EQ(cues(" Made", 0.4, 0.8), "1\n00:00:00,000 --> 00:00:04,000\nMade long ago.\n\n");
  const auto stays_apart = ::testing::EndsWith("\nlong ago.\n\n");
  EXPECT_THAT(cues(" Made.", 0.4, 0.8), stays_apart);
  EXPECT_THAT(cues(" Made", 1.5, 1.5), stays_apart);
  EXPECT_THAT(cues(" Made", 0.4, 2), stays_apart);
  EXPECT_EQ(format_transcript(saying("Made", 0.4), srt),
            "1\n00:00:00,000 --> 00:00:00,400\nMade\n\n");
}

TEST(Transcript, JoinedSegmentsAreSpacedAsTheirScriptIs) {
  const auto joined = [](const char* first, const char* second) {
    return format_transcript({.segments = {{.start = 0, .end = 0.4, .text = first},
                                           {.start = 0.4, .end = 4, .text = second}}},
                             srt);
  };
  using ::testing::EndsWith;
  EXPECT_THAT(joined("我们", "走。"), EndsWith("\n我们走。\n\n"));
  EXPECT_THAT(joined("我们", "\n走。"), EndsWith("\n我们 走。\n\n"));
  EXPECT_THAT(joined("Made", "in England."), EndsWith("\nMade in England.\n\n"));
  EXPECT_THAT(joined("Made", ", it says."), EndsWith("\nMade, it says.\n\n"));
}

TEST(Transcript, LinesCountCharactersAndBreakScriptsWithoutSpaces) {
  EXPECT_EQ(
      format_transcript(saying("今天好。我们走。", 8), srt, {.max_line_width = 4, .max_lines = 1}),
      "1\n00:00:00,000 --> 00:00:04,000\n今天好。\n\n"
      "2\n00:00:04,000 --> 00:00:08,000\n我们走。\n\n");
  EXPECT_THAT(
      format_transcript(saying("Ça va ? Parfaitement"), srt, {.max_line_width = 5, .max_lines = 0}),
      ::testing::HasSubstr("\nÇa\nva ?\nParfaitement\n"));
}

TEST(Transcript, TextStaysText) {
  const std::string text = "<b>a&b\n\n1\t--> {\\an8}\"";
  EXPECT_THAT(format_transcript(saying(text), vtt),
              ::testing::EndsWith("\n&lt;b&gt;a&amp;b 1 --&gt; {\\an8}\"\n\n"));
  EXPECT_THAT(format_transcript(saying(text), srt),
              ::testing::EndsWith("\n<\u2060b>a&b 1 --\u2060> {\u2060\\an8}\"\n\n"));
  EXPECT_EQ(format_transcript(saying("a\tb\r\nc\xE4"), tsv),
            "start\tend\ttext\n0\t1000\ta b c\uFFFD\n");
  EXPECT_EQ(Json::parse(format_transcript(saying(text), json), "json")["text"].as<std::string>(),
            text);
}

TEST(Transcript, JsonHoldsEveryField) {
  const Transcript transcript{
      .text = "Hi",
      .language = "en",
      .duration = 2.5,
      .segments = {{0.25, 1.5, " Hi", {7, 8}, {{0.5, 1, " Hi", 0.75F}}, -INFINITY, 0.125F, 0.2F}}};
  const Json expected = Json::parse(
      R"({"format_version": 1, "language": "en", "duration": 2.5, "finish_reason": "stop",
          "text": "Hi", "segments": [{"start": 0.25, "end": 1.5, "text": " Hi", "token_ids": [7, 8],
          "words": [{"start": 0.5, "end": 1, "text": " Hi", "probability": 0.75}],
          "average_log_prob": null, "no_speech_prob": 0.125, "temperature": 0.2}]})",
      "expected");
  EXPECT_EQ(Json::parse(format_transcript(transcript, json), "json").dump(), expected.dump());
}

TEST(Transcript, BadOptionsAreNamed) {
  EXPECT_EQ(transcript_format_named(name_of(vtt)), vtt);
  EXPECT_ERROR(transcript_format_named("doc"), ArgumentError, "txt, srt, vtt, tsv, json");
  EXPECT_ERROR(format_transcript({}, srt, {.max_lines = -1}), ArgumentError, "max_lines is -1");
}

}  // namespace
}  // namespace treadle
