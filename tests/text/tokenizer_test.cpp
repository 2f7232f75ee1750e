#include "treadle/tokenizer.h"

#include <fmt/core.h>

#include <map>

#include "support/errors.h"
#include "support/scratch.h"
#include "text/stream_decoder.h"
#include "text/tokenizers/character_map.h"

namespace treadle {
namespace {

using ::testing::ElementsAre;
using Files = std::map<std::string, std::string>;
using Ids = std::vector<int32_t>;

Tokenizer load(const Files& files) {
  const testing::ScratchFolder folder;
  for (const auto& [name, content] : files) folder.write(name, content);
  return Tokenizer(folder.path().string());
}

Tokenizer load_json(const std::string& content) {
  return load({{"tokenizer.json", content}});
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int index = 0; index < count; ++index) result += text;
  return result;
}

// A length-delimited field of a Protocol Buffers message, shorter than 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

// A SentencePiece model that starts with <unk>, <s> and </s>, and in which every score is -2.
std::string piece_model(const std::vector<std::string>& pieces) {
  std::string model = field(1, field(1, "<unk>") + "\x18\x02") +
                      field(1, field(1, "<s>") + "\x18\x03") +
                      field(1, field(1, "</s>") + "\x18\x03");
  const std::string score("\x15\x00\x00\x00\xC0", 5);
  for (const std::string& piece : pieces) model += field(1, field(1, piece) + score);
  return model + field(3, field(1, "identity"));
}

Tokenizer bert(const std::string& config = "{}") {
  return load({{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nun\n##do\ncafe\n!\n'\n中\n"},
               {"tokenizer_config.json", config}});
}

// The last three before the end token are the bytes of "€".
Tokenizer gpt2() {
  return load({{"vocab.json", R"({"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġa": 4, "aa": 5,
                                  "â": 6, "Ĥ": 7, "¬": 8, "<|endoftext|>": 9})"},
               {"merges.txt", "#version: 0.2\na b\nĠ a\na a\n"}});
}

Tokenizer llama() {
  return load({{"tokenizer.model", piece_model({"<0xC3>", "<0xA9>", "▁a", "▁", "a"})},
               {"tokenizer_config.json", R"({"add_bos_token": true})"}});
}

Tokenizer marian() {
  return load({{"source.spm", piece_model({"▁a", "▁b"})},
               {"target.spm", piece_model({"▁", "a"})},
               {"vocab.json", R"({"</s>": 0, "<unk>": 1, ">>de<<": 2, "▁a": 3, "▁": 4, "a": 5})"}});
}

std::vector<std::string> stream(const Tokenizer& tokenizer, const Ids& context, const Ids& ids) {
  StreamDecoder decoder(tokenizer, context);
  std::vector<std::string> pieces;
  for (const int32_t id : ids) pieces.push_back(decoder.push(id));
  pieces.push_back(decoder.flush());
  return pieces;
}

TEST(Tokenizer, WordPieceFoldsCaseAndAccentsAndSplitsPunctuationAndHan) {
  EXPECT_THAT(bert().encode("UNDO Café!中 undone"), ElementsAre(2, 5, 6, 7, 8, 10, 1, 3));
  EXPECT_THAT(bert(R"({"do_lower_case": false})").encode("UNDO undo"), ElementsAre(2, 1, 5, 6, 3));
  EXPECT_EQ(bert().decode(Ids{2, 5, 6, 7, 8, 3}), "undo cafe!");
  EXPECT_EQ(bert().decode(Ids{2, 5, 3}, {.skip_special_tokens = false}), "[CLS] un [SEP]");
}

TEST(Tokenizer, VocabularySavedOnWindowsGivesTheSameIds) {
  const Tokenizer tokenizer = load({{"vocab.txt", "\uFEFFa\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\nb"}});
  EXPECT_THAT(tokenizer.encode("a b"), ElementsAre(2, 0, 4, 3));
}

TEST(Tokenizer, BpeMergesByRankThenFromTheLeft) {
  EXPECT_THAT(gpt2().encode("aab ab aaa"), ElementsAre(0, 3, 2, 3, 4, 5));
  EXPECT_THAT(gpt2().encode("aaa<|endoftext|>€"), ElementsAre(5, 0, 9, 6, 7, 8));
}

TEST(Tokenizer, UnigramTakesTheLikeliestPathAndFusesUnknownCharacters) {
  const Tokenizer tokenizer = load_json(R"({"model": {"type": "Unigram", "unk_id": 0,
      "vocab": [["?", 0], ["a", -1], ["ab", -3], ["bc", -1], ["c", -3]]}})");
  EXPECT_THAT(tokenizer.encode("abcxyzab"), ElementsAre(1, 3, 0, 2));
}

TEST(Tokenizer, T5NumbersItsExtraIdsFromTheEnd) {
  const Tokenizer tokenizer = load({{"spiece.model", piece_model({"▁a", "b"})},
                                    {"tokenizer_config.json", R"({"extra_ids": 2})"}});
  EXPECT_THAT(tokenizer.encode(" ab <extra_id_0><extra_id_1>"), ElementsAre(3, 4, 6, 5, 2));
}

TEST(Tokenizer, XlmRobertaShiftsThePiecesByOne) {
  const Tokenizer tokenizer = load({{"sentencepiece.bpe.model", piece_model({"▁a", "b"})}});
  EXPECT_THAT(tokenizer.encode("abc<mask>"), ElementsAre(0, 4, 5, 3, 6, 2));
}

TEST(Tokenizer, LlamaFallsBackToBytes) {
  EXPECT_THAT(llama().encode("a é"), ElementsAre(1, 5, 6, 3, 4));
  EXPECT_EQ(llama().decode(Ids{1, 5, 6, 3, 4}), "a é");
  EXPECT_EQ(llama().decode(Ids{3, 4, 3, 7}), "é\uFFFDa");
}

TEST(Tokenizer, MarianHasLanguageTokensAndATargetSide) {
  EXPECT_THAT(marian().encode(">>de<< a b"), ElementsAre(2, 3, 1, 0));
  EXPECT_THAT(marian().encode("a", {.target = true}), ElementsAre(4, 5, 0));
  EXPECT_EQ(marian().decode(Ids{3, 4, 5, 4, 0}), "a a");
}

TEST(Tokenizer, AddedTokensKeepTheirIdsAndFlags) {
  const Tokenizer tokenizer = bert(R"({"added_tokens_decoder": {
      "12": {"content": "Do", "single_word": true, "normalized": true},
      "13": {"content": "<x>", "special": true}}})");
  EXPECT_THAT(tokenizer.encode("undo DO<x>"), ElementsAre(2, 5, 6, 12, 13, 3));
  EXPECT_EQ(tokenizer.vocabulary_size(), 14);
  EXPECT_EQ(tokenizer.token_to_id("<x>"), 13);
  EXPECT_EQ(tokenizer.token_to_id("<y>"), std::nullopt);
  EXPECT_EQ(tokenizer.id_to_token(6), "##do");
  EXPECT_EQ(tokenizer.id_to_token(11), std::nullopt);
  EXPECT_EQ(tokenizer.decode(Ids{5, -1, 11, 13, 1000, 6}), "undo");
}

TEST(Tokenizer, TruncationKeepsTheSpecialTokens) {
  EXPECT_THAT(bert().encode("undo cafe", {.max_tokens = 3}), ElementsAre(2, 5, 3));
  EXPECT_THAT(bert().encode("undo", {.add_special_tokens = false, .max_tokens = 1}),
              ElementsAre(5));
  EXPECT_ERROR(bert().encode("undo", {.max_tokens = 1}), ArgumentError, "at least 2");
}

// Quadratic work on any of these would run for hours.
TEST(Tokenizer, TakesAMegabyteLongWord) {
  constexpr int count = 1 << 20;
  EXPECT_EQ(gpt2().encode(std::string(count, 'a')), Ids(count / 2, 5));
  EXPECT_EQ(gpt2().encode(std::string(count, ' ')), Ids(count, 2));
  EXPECT_THAT(bert().encode("a" + repeated("\u0301\u0323", count / 4)), ElementsAre(2, 1, 3));
  const Tokenizer unigram = load({{"sentencepiece.bpe.model", piece_model({"▁", "a"})}});
  EXPECT_EQ(unigram.encode(std::string(count, 'a')).size(), count + 3);
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  for (const char* text : {"caf\xE9", "abc\xC0\x80", "abc\xED\xA0\x80", "abc\xF4\x90\x80\x80"}) {
    EXPECT_ERROR(bert().encode(text), ArgumentError, "at offset 3");
  }
}

TEST(Tokenizer, NamesTheFilesThatAreMissing) {
  EXPECT_ERROR(load({{"config.json", "{}"}}), NotFoundError, "vocab.json + merges.txt, vocab.txt");
  EXPECT_ERROR(load({{"config.json", R"({"model_type": "t5"})"}}), NotFoundError,
               "no tokenizer; looked for tokenizer.json, spiece.model.");
  EXPECT_ERROR(load({{"tokenizer_config.json", R"({"tokenizer_class": "BigBirdTokenizer"})"},
                     {"sentencepiece.bpe.model", piece_model({"a"})}}),
               UnsupportedError, "BigBirdTokenizer");
}

TEST(Tokenizer, NamesAStageThatIsNotSupported) {
  for (const char* part : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    const std::string file = fmt::format(
        R"({{"model": {{"vocab": {{}}, "merges": []}}, "{}": {{"type": "Novel"}}}})", part);
    EXPECT_ERROR(load_json(file), UnsupportedError, "\"Novel\" is not supported");
  }
  EXPECT_ERROR(load_json(R"({"model": {"type": "Novel"}})"), UnsupportedError, "model \"Novel\"");
}

TEST(Tokenizer, NamesWhatIsWrongWithADamagedFile) {
  const Files complaints = {
      {"{}", "not a tokenizer"},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a b"]}})", "lacks \"b\""},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a"]}})", "not two tokens"},
      {R"({"model": {"vocab": {"a": 2000000000}, "merges": []}})", "not between 0 and"},
      {R"({"model": {"vocab": {"a": 0, "b": 0}, "merges": []}})", "share the id 0"},
      {R"({"model": {"vocab": [["a", 0]], "unk_id": 5}})", "id is 5"},
      {R"({"model": {}, "normalizer": {"type": "Precompiled", "precompiled_charsmap": "QUJD"}})",
       "rules are damaged"},
      {R"({"model": {}, "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}})",
       "regular expression \"(\" is invalid"}};
  for (const auto& entry : complaints) {
    EXPECT_ERROR(load_json(entry.first), FormatError, entry.second);
  }
}

TEST(Tokenizer, RefusesASentencePieceModelThatIsCutAnywhere) {
  const std::string model = piece_model({"a", "b"});
  for (size_t size = 0; size < model.size(); ++size) {
    EXPECT_ERROR(load({{"spiece.model", model.substr(0, size)}}), FormatError,
                 "spiece.model: not a");
  }
}

TEST(CharacterMap, IgnoresLinksThatLeadOutOfTheTrie) {
  const tokenizers::CharacterMap map(std::string("\x04\0\0\0\xFF\xFF\xFF\x7Fx\0", 10), "rules");
  EXPECT_EQ(map("aé"), "aé");
}

TEST(StreamDecoder, HoldsBytesUntilTheirCharacterIsWhole) {
  EXPECT_THAT(stream(gpt2(), {}, {0, 6, 7, 8, 1}), ElementsAre("a", "", "", "€", "b", ""));
  EXPECT_THAT(stream(llama(), {}, {5, 3, 4}), ElementsAre("a", "", "é", ""));
}

TEST(StreamDecoder, ReplacesBytesThatFormNoCharacter) {
  EXPECT_THAT(stream(gpt2(), {}, {8, 6, 7, 0, 6}),
              ElementsAre("\uFFFD", "", "", "\uFFFDa", "", "\uFFFD"));
}

TEST(StreamDecoder, KeepsTheSpaceAfterAContext) {
  EXPECT_THAT(stream(llama(), {1}, {5, 5}), ElementsAre("a", " a", ""));
  EXPECT_THAT(stream(llama(), {1, 5}, {5}), ElementsAre(" a", ""));
  EXPECT_THAT(stream(marian(), {3, 4}, {5}), ElementsAre(" a", ""));
}

TEST(StreamDecoder, GivesNoneOfTheContextsText) {
  EXPECT_THAT(stream(gpt2(), {0, 6}, {1}), ElementsAre("b", ""));
  EXPECT_THAT(stream(gpt2(), {0, 6}, {}), ElementsAre(""));
  EXPECT_THAT(stream(gpt2(), {0, 6}, {7, 8}), ElementsAre("", "€", ""));
}

TEST(StreamDecoder, HoldsASpaceThatTheCleanUpMayRemove) {
  const Tokenizer tokenizer = bert(R"({"clean_up_tokenization_spaces": true})");
  EXPECT_THAT(stream(tokenizer, {}, {7, 9, 5}), ElementsAre("cafe", "", "'un", ""));
  EXPECT_THAT(stream(tokenizer, {}, {7, 9}), ElementsAre("cafe", "", " '"));
}

}  // namespace
}  // namespace treadle
