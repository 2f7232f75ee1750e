#include "text/tokenizers/tokenizer_json.h"

#include <algorithm>

#include "core/errors.h"
#include "text/tokenizers/stages.h"

namespace treadle::tokenizers {
namespace {

constexpr size_t max_frame_tokens = 1024;

// It is joined to each character of a text.
std::string read_affix(const Json& value, const std::string& fallback) {
  constexpr size_t max_bytes = 64;
  std::string affix = value.value_or(fallback);
  if (affix.size() > max_bytes) value.reject(fmt::format("is longer than {} bytes", max_bytes));
  return affix;
}

int32_t read_unknown_id(const Json& model, const Vocabulary& vocabulary) {
  return vocabulary.at(model["unk_token"].as<std::string>());
}

Segmenter read_bpe(const Json& model, const SharedVocabulary& vocabulary) {
  const Json unknown = model["unk_token"];
  BpeOptions options{
      .unknown_id = unknown.is_null() ? no_id : vocabulary->find(unknown.as<std::string>()),
      .fuse_unknown = model["fuse_unk"].value_or(false),
      .byte_fallback = model["byte_fallback"].value_or(false),
      .ignore_merges = model["ignore_merges"].value_or(false),
      .continuing_prefix = read_affix(model["continuing_subword_prefix"], ""),
      .final_suffix = read_affix(model["end_of_word_suffix"], "")};
  std::vector<Merge> merges = read_merges(model, *vocabulary, options.continuing_prefix);
  return bpe_segmenter(vocabulary, std::move(merges), std::move(options));
}

void read_model(const Json& model, Pipeline& pipeline) {
  const std::string type = model_type(model);
  if (type == "Unigram") {
    auto [tokens, scores] = read_scored_vocabulary(model);
    pipeline.vocabulary = tokens;
    pipeline.segmenter =
        unigram_segmenter(tokens, std::move(scores), model["unk_id"].value_or(no_id),
                          model["byte_fallback"].value_or(false));
    return;
  }
  if (type != "BPE" && type != "WordPiece" && type != "WordLevel") fail_on_stage(model, "model");
  const auto vocabulary = std::make_shared<const Vocabulary>(Vocabulary::from_json(model["vocab"]));
  pipeline.vocabulary = vocabulary;
  if (type == "BPE") {
    pipeline.segmenter = read_bpe(model, vocabulary);
  } else if (type == "WordPiece") {
    pipeline.segmenter = word_piece_segmenter(
        vocabulary,
        {.unknown_id = read_unknown_id(model, *vocabulary),
         .continuing_prefix = read_affix(model["continuing_subword_prefix"], "##"),
         .max_word_characters = model["max_input_chars_per_word"].value_or<int64_t>(100)});
  } else {
    pipeline.segmenter = word_level_segmenter(vocabulary, read_unknown_id(model, *vocabulary));
  }
}

int32_t read_id(const Json& value) {
  const auto id = value.as<int32_t>();
  if (id < 0) value.reject(fmt::format("has the negative id {}", id));
  return id;
}

void check_frame_size(size_t tokens, const Json& subject) {
  if (tokens <= max_frame_tokens) return;
  subject.reject(fmt::format("has more than the limit of {} tokens", max_frame_tokens));
}

std::vector<int32_t> read_special_ids(const Json& stage, const Json& part) {
  const auto name = part["SpecialToken"]["id"].as<std::string>();
  const Json listed = stage["special_tokens"][name]["ids"];
  if (listed.is_null()) stage["special_tokens"].reject(fmt::format("lacks {}", json_quote(name)));
  check_frame_size(listed.size(), listed);
  std::vector<int32_t> ids;
  for (const Json& id : listed.elements()) ids.push_back(read_id(id));
  return ids;
}

std::vector<PairPart> read_pair_template(const Json& stage) {
  std::vector<PairPart> parts;
  for (const Json& part : stage["pair"].elements()) {
    if (const Json text = part["Sequence"]; !text.is_null()) {
      const bool first = text["id"].as<std::string>() == "A";
      parts.push_back(
          {first ? PairPart::first_text : PairPart::second_text, text["type_id"].value_or(0)});
    } else {
      const int32_t type = part["SpecialToken"]["type_id"].value_or(0);
      for (const int32_t id : read_special_ids(stage, part)) parts.push_back({id, type});
    }
    check_frame_size(parts.size(), stage["pair"]);
  }
  // Files of models that never see pairs may hold anything here.
  const auto has_once = [&](int32_t id) {
    return std::ranges::count(parts, id, &PairPart::id) == 1;
  };
  if (!has_once(PairPart::first_text) || !has_once(PairPart::second_text)) parts.clear();
  return parts;
}

Frame read_template(const Json& stage) {
  Frame frame{.pair = read_pair_template(stage)};
  int texts = 0;
  for (const Json& part : stage["single"].elements()) {
    if (part.contains("Sequence")) {
      ++texts;
      continue;
    }
    for (const int32_t id : read_special_ids(stage, part)) {
      (texts == 0 ? frame.before : frame.after).push_back(id);
    }
    check_frame_size(frame.before.size() + frame.after.size(), stage["single"]);
  }
  if (texts != 1) stage["single"].reject("must hold the text exactly once");
  return frame;
}

Frame read_frame_stage(const Json& stage) {
  const std::string type = type_of(stage);
  if (type == "TemplateProcessing") return read_template(stage);
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    return (type == "BertProcessing" ? bert_frame : roberta_frame)(read_id(stage["cls"].at(1)),
                                                                   read_id(stage["sep"].at(1)));
  }
  if (type == "ByteLevel") return {};  // it only adjusts offsets
  fail_on_stage(stage, "post-processor");
}

}  // namespace

std::string model_type(const Json& model) {
  if (!model.is_object()) model.reject("is missing; this is not a tokenizer");
  if (model.contains("type")) return type_of(model);
  if (model.contains("merges")) return "BPE";
  if (model["vocab"].is_array()) return "Unigram";
  return model.contains("continuing_subword_prefix") ? "WordPiece" : "WordLevel";
}

ScoredVocabulary read_scored_vocabulary(const Json& model) {
  ScoredVocabulary vocabulary{std::make_shared<Vocabulary>(model.origin())};
  const Json entries = model["vocab"];
  for (int64_t index = 0; index < entries.size(); ++index) {
    const Json entry = entries.at(index);
    vocabulary.append(entry.at(0).as<std::string>(), entry.at(1).as<double>());
  }
  return vocabulary;
}

std::vector<Merge> read_merges(const Json& model, const Vocabulary& vocabulary,
                               std::string_view continuing_prefix) {
  const Json entries = model["merges"];
  std::vector<Merge> merges;
  merges.reserve(entries.size());
  for (int64_t index = 0; index < entries.size(); ++index) {
    const Json entry = entries.at(index);
    merges.push_back(entry.is_string()
                         ? parse_merge(vocabulary, entry.as<std::string>(), continuing_prefix)
                         : find_merge(vocabulary, entry.at(0).as<std::string>(),
                                      entry.at(1).as<std::string>(), continuing_prefix));
  }
  return merges;
}

Frame read_frame(const Json& part) {
  Frame frame;
  for (const Json& stage : list_stages(part, "processors")) {
    const Frame outer = read_frame_stage(stage);
    frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
    frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
    if (!outer.pair.empty()) frame.pair = outer.pair;
  }
  return frame;
}

Pipeline read_pipeline(const Json& file) {
  Pipeline pipeline{.normalizers = read_normalizers(file["normalizer"]),
                    .splitters = read_splitters(file["pre_tokenizer"]),
                    .decoders = read_decoders(file["decoder"])};
  read_model(file["model"], pipeline);
  return pipeline;
}

}  // namespace treadle::tokenizers
