#include "text/tokenizers/pipeline.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "text/chat_template.h"
#include "text/tokenizers/families.h"
#include "text/tokenizers/tokenizer_json.h"

namespace treadle::tokenizers {
namespace {

using Names = std::vector<std::string_view>;

struct Family {
  Pipeline (*load)(Sources& sources);
  Names classes;               // "tokenizer_class", without "Tokenizer"
  Names model_types;           // that use this tokenizer if no class is named
  std::string_view algorithm;  // that tokenizer.json must have; empty if it is never used
  Names older_files;
};

const std::array<Family, 14>& families() {
  static const std::array<Family, 14> table = {{
      {load_marian, {"Marian"}, {"marian"}, "", {"source.spm", "target.spm", "vocab.json"}},
      {load_gpt2,
       {"GPT2", "CodeGen"},
       {"gpt2", "codegen", "gptj", "opt", "phi"},
       "BPE",
       {"vocab.json", "merges.txt"}},
      {load_roberta, {"Roberta", "Bart"}, {"roberta", "bart"}, "BPE", {"vocab.json", "merges.txt"}},
      {load_whisper, {"Whisper"}, {"whisper"}, "BPE", {"vocab.json", "merges.txt"}},
      {load_bert, {"Bert", "DistilBert"}, {"bert", "distilbert"}, "WordPiece", {"vocab.txt"}},
      {load_t5, {"T5", "MT5"}, {"t5", "mt5"}, "Unigram", {"spiece.model"}},
      {load_xlm_roberta, {"XLMRoberta"}, {"xlm-roberta"}, "Unigram", {"sentencepiece.bpe.model"}},
      {load_llama, {"Llama"}, {}, "BPE", {"tokenizer.model"}},
      {load_pegasus, {"Pegasus"}, {"pegasus"}, "Unigram", {"spiece.model"}},
      {load_camembert, {"Camembert"}, {"camembert"}, "Unigram", {"sentencepiece.bpe.model"}},
      {load_mbart, {"MBart"}, {"mbart"}, "Unigram", {"sentencepiece.bpe.model"}},
      {load_mbart50, {"MBart50"}, {}, "Unigram", {"sentencepiece.bpe.model"}},
      {load_m2m100, {"M2M100"}, {"m2m_100"}, "", {"sentencepiece.bpe.model", "vocab.json"}},
      {load_nllb, {"Nllb"}, {}, "BPE", {"tokenizer.json"}},
  }};
  return table;
}

bool has_files(const std::filesystem::path& folder, const Names& names) {
  std::error_code ignored;
  return std::ranges::all_of(names, [&](std::string_view name) {
    return std::filesystem::exists(folder / name, ignored);
  });
}

const Family* find_family(Names Family::* names, std::string_view name) {
  for (const Family& family : families()) {
    if (std::ranges::count(family.*names, name) > 0) return &family;
  }
  return nullptr;
}

// Whether the family's own stages suit the vocabulary in tokenizer.json. Many models name Llama's
// tokenizer but have a byte-level one.
bool suits(const Family& family, const Json& file) {
  if (model_type(file["model"]) != family.algorithm) return false;
  return family.load != load_llama ||
         (file["pre_tokenizer"].dump() + file["decoder"].dump()).find("\"ByteLevel\"") ==
             std::string::npos;
}

// These models' repositories name a class whose stages aren't theirs, which Transformers ignores.
bool names_a_wrong_class(std::string_view model_type) {
  return model_type == "gpt_bigcode" || model_type == "mistral" || model_type == "phi3";
}

std::string join(const Names& names) {
  std::string text;
  for (const std::string_view name : names) text.append(text.empty() ? "" : " + ").append(name);
  return text;
}

[[noreturn]] void fail_for_lack_of_files(const std::filesystem::path& folder, const Family* named) {
  std::string wanted = "tokenizer.json";
  for (const Family& family : families()) {
    const std::string files = join(family.older_files);
    const bool is_new = wanted.find(files) == std::string::npos;
    if ((named == nullptr || named == &family) && is_new) wanted += ", " + files;
  }
  fail<NotFoundError>(
      "{}: no tokenizer; looked for {}. Copy the tokenizer's files from the original model",
      folder.string(), wanted);
}

Pipeline load_family(Sources& sources) {
  const std::filesystem::path& folder = sources.folder;
  const Json config = Json::read_if_present(folder / "config.json");
  const std::string class_name = sources.settings["tokenizer_class"].value_or(
      config["tokenizer_class"].value_or<std::string>(""));
  const auto type = config["model_type"].value_or<std::string>("");
  const Family* named =
      class_name.empty()
          ? find_family(&Family::model_types, type)
          : find_family(&Family::classes, class_name.substr(0, class_name.find("Tokenizer")));

  const bool has_older_files = named != nullptr && has_files(folder, named->older_files);
  if (has_older_files && named->algorithm.empty()) sources.file = {};
  if (!sources.file.is_null()) {
    const bool rebuilt =
        named != nullptr && !names_a_wrong_class(type) && suits(*named, sources.file);
    return rebuilt ? named->load(sources) : load_as_described(sources);
  }
  if (has_older_files) return named->load(sources);
  for (const Family& family : families()) {
    if (named != nullptr || !has_files(folder, family.older_files)) continue;
    if (class_name.empty()) return family.load(sources);
    fail<UnsupportedError>(
        "{}: a {} needs a tokenizer.json; Transformers' save_pretrained writes one",
        folder.string(), json_quote(class_name));
  }
  fail_for_lack_of_files(folder, named);
}

}  // namespace

Frame bert_frame(int32_t start, int32_t separator) {
  return {
      {start},
      {separator},
      {{start}, {PairPart::first_text}, {separator}, {PairPart::second_text, 1}, {separator, 1}}};
}

Frame roberta_frame(int32_t start, int32_t separator) {
  return {{start},
          {separator},
          {{start},
           {PairPart::first_text},
           {separator},
           {separator},
           {PairPart::second_text},
           {separator}}};
}

Pipeline load_pipeline(const std::filesystem::path& folder) {
  Sources sources{folder, Settings(folder), Json::read_if_present(folder / "tokenizer.json")};
  Pipeline pipeline = load_family(sources);
  pipeline.truncates_left = sources.settings["truncation_side"].value_or<std::string>("") == "left";
  pipeline.chat_template = std::make_shared<const ChatTemplate>(folder, sources.settings);
  return pipeline;
}

}  // namespace treadle::tokenizers
