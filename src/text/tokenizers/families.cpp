#include "text/tokenizers/families.h"

#include <algorithm>

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/elements.h"
#include "formats/json_size.h"
#include "text/line_reader.h"
#include "text/tokenizers/tokenizer_json.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

// Refuses a list that is too long before any of it is kept.
LineReader open_list(const std::filesystem::path& path) {
  const std::shared_ptr<Storage> file = platform::map_file(path);
  check_text_file_size(file->bytes(), path.string());
  const std::string_view bytes = bytes_of(*file);
  if (std::max(std::ranges::count(bytes, '\n'), std::ranges::count(bytes, '\r')) >
      Vocabulary::max_size) {
    fail<FormatError>("{}: it has more than the limit of {} lines", path.string(),
                      Vocabulary::max_size);
  }
  return LineReader(path);
}

Vocabulary read_token_list(const std::filesystem::path& path) {
  Vocabulary vocabulary(path.string());
  LineReader reader = open_list(path);
  while (const auto line = reader.read_line()) vocabulary.append(trim_end(*line));
  return vocabulary;
}

std::vector<Merge> read_merge_list(const std::filesystem::path& path,
                                   const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  LineReader reader = open_list(path);
  while (const auto line = reader.read_line()) {
    if (line->empty() || line->starts_with("#version")) continue;
    merges.push_back(parse_merge(vocabulary, *line));
  }
  return merges;
}

Pipeline load_byte_level(const Sources& sources) {
  const Json model = sources.file["model"];
  const auto vocabulary = std::make_shared<const Vocabulary>(Vocabulary::from_json(
      model.is_null() ? Json::read(sources.folder / "vocab.json") : model["vocab"]));
  std::vector<Merge> merges = model.is_null()
                                  ? read_merge_list(sources.folder / "merges.txt", *vocabulary)
                                  : read_merges(model, *vocabulary);
  Pipeline pipeline{
      .splitters = {byte_level_splitter(sources.settings["add_prefix_space"].value_or(false))},
      .segmenter = bpe_segmenter(vocabulary, std::move(merges), {}),
      .vocabulary = vocabulary,
      .decoders = {byte_level_decoder()}};
  add_tokens(pipeline, sources);
  return pipeline;
}

}  // namespace

Pipeline load_bert(Sources& sources) {
  Settings& settings = sources.settings;
  settings.set_default_tokens({{"unk_token", "[UNK]"},
                               {"sep_token", "[SEP]"},
                               {"pad_token", "[PAD]"},
                               {"cls_token", "[CLS]"},
                               {"mask_token", "[MASK]"}});
  const auto vocabulary = std::make_shared<const Vocabulary>(
      sources.file.is_null() ? read_token_list(sources.folder / "vocab.txt")
                             : Vocabulary::from_json(sources.file["model"]["vocab"]));
  Pipeline pipeline{.normalizers = {bert_normalizer(
                        {.space_out_han = settings["tokenize_chinese_chars"].value_or(true),
                         .strip_accents = settings["strip_accents"],
                         .lowercase = settings["do_lower_case"].value_or(true)})},
                    .splitters = {bert_splitter()},
                    .segmenter = word_piece_segmenter(
                        vocabulary, {.unknown_id = vocabulary->at(settings.token("unk_token"))}),
                    .vocabulary = vocabulary,
                    .decoders = {word_piece_decoder()}};
  add_tokens(pipeline, sources);
  add_space_cleaners(pipeline, sources);
  pipeline.frame = bert_frame(pipeline.at(settings.token("cls_token")),
                              pipeline.at(settings.token("sep_token")));
  return pipeline;
}

Pipeline load_gpt2(Sources& sources) {
  const std::string end = "<|endoftext|>";
  sources.settings.set_default_tokens({{"bos_token", end}, {"eos_token", end}, {"unk_token", end}});
  Pipeline pipeline = load_byte_level(sources);
  pipeline.frame = configured_frame(pipeline, sources);
  return pipeline;
}

Pipeline load_roberta(Sources& sources) {
  set_roberta_tokens(sources.settings);
  Pipeline pipeline = load_byte_level(sources);
  pipeline.frame = roberta_frame(pipeline.at(sources.settings.token("cls_token")),
                                 pipeline.at(sources.settings.token("sep_token")));
  return pipeline;
}

Pipeline load_whisper(Sources& sources) {
  Pipeline pipeline = load_gpt2(sources);
  const int32_t start = pipeline.at("<|startoftranscript|>");
  pipeline.frame = {{start}, {pipeline.at(sources.settings.token("eos_token"))}};
  if (!sources.settings["predict_timestamps"].value_or(false)) {
    pipeline.frame.before.push_back(pipeline.at("<|notimestamps|>"));
  }
  pipeline.prompt_start_id = pipeline.find("<|startofprev|>");
  pipeline.prompt_end_id = start;
  pipeline.decoders.push_back(piece_replacer(regex_pattern(R"(<\|\d+\.\d+\|>)"), ""));
  return pipeline;
}

Pipeline load_as_described(Sources& sources) {
  Pipeline pipeline = read_pipeline(sources.file);
  add_tokens(pipeline, sources);
  if (model_type(sources.file["model"]) != "BPE") add_space_cleaners(pipeline, sources);
  pipeline.frame = configured_frame(pipeline, sources);
  return pipeline;
}

void set_roberta_tokens(Settings& settings) {
  settings.set_default_tokens({{"bos_token", "<s>"},
                               {"eos_token", "</s>"},
                               {"unk_token", "<unk>"},
                               {"sep_token", "</s>"},
                               {"pad_token", "<pad>"},
                               {"cls_token", "<s>"},
                               {"mask_token", "<mask>"}});
}

void add_tokens(Pipeline& pipeline, const Sources& sources) {
  pipeline.added_tokens =
      AddedTokens(sources.settings.added_tokens(sources.file["added_tokens"]), *pipeline.vocabulary,
                  pipeline.normalizers, !sources.settings["split_special_tokens"].value_or(false));
}

void add_space_cleaners(Pipeline& pipeline, const Sources& sources) {
  if (!sources.settings["clean_up_tokenization_spaces"].value_or(false)) return;
  for (Decoder& cleaner : space_cleaners()) pipeline.decoders.push_back(std::move(cleaner));
}

Frame configured_frame(const Pipeline& pipeline, const Sources& sources) {
  if (!sources.file.is_null()) return read_frame(sources.file["post_processor"]);
  const auto ids_if_asked = [&](const std::string& role) {
    const std::string token = sources.settings.token(role);
    const bool asked = sources.settings["add_" + role].value_or(false) && !token.empty();
    return asked ? std::vector{pipeline.at(token)} : std::vector<int32_t>();
  };
  return {ids_if_asked("bos_token"), ids_if_asked("eos_token")};
}

}  // namespace treadle::tokenizers
