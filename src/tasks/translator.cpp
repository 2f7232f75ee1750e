#include "treadle/translator.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "tasks/languages.h"
#include "tasks/results.h"
#include "tasks/runtime.h"
#include "text/sentences.h"
#include "text/unicode.h"

namespace treadle {
namespace {

using Tokens = std::vector<int32_t>;

// Where to halve a text: between sentences, else between words, else between characters. 0 if it
// is a single character.
size_t middle_of(std::string_view text) {
  const std::vector<std::string_view> sentences = split_sentences(text);
  if (sentences.size() > 1) return sentences[sentences.size() / 2].data() - text.data();
  size_t middle = text.size() / 2;
  if (const size_t space = text.find(' ', middle); space < middle + middle / 2) return space;
  while (middle > 0 && (text[middle] & 0xC0) == 0x80) --middle;
  return middle;
}

// Turns texts into sources that fit the model.
class SourceEncoder {
 public:
  SourceEncoder(const Runtime& runtime, const TranslationOptions& options)
      : tokenizer_(runtime.tokenizer),
        marks_(runtime, options),
        capacity_(runtime.model.spec.max_positions),
        always_split_(options.split_sentences && marks_.splits_sentences()),
        translating_(options.prompt.empty() && !options.target_language.empty()) {}

  const TaskMarks& marks() const { return marks_; }

  Tokens whole(std::string_view text) const { return encoded(marks_.prefix(), text); }

  std::vector<Tokens> parts(std::string_view text, size_t index) const {
    std::vector<Tokens> sources;
    if (is_blank(text)) return sources;
    if (!always_split_) {
      Tokens tokens = whole(text);
      if (std::ssize(tokens) <= capacity_) return {std::move(tokens)};
    }
    // Translation goes best sentence by sentence; a summary needs all the text that fits.
    std::string prefix = marks_.prefix();
    if (const std::string_view tag = always_split_ ? marian_tag(text) : ""; !tag.empty()) {
      prefix = std::string(tag) + " ";
      text = trim(text).substr(tag.size());
    }
    const auto pieces = always_split_ || translating_ ? split_sentences(text) : std::vector{text};
    for (const std::string_view piece : pieces) add_fitting(prefix, piece, sources);
    if (!always_split_ || sources.size() > pieces.size()) {
      warn("input {} is longer than the {} tokens that the model takes; it was split into {} parts",
           index + 1, capacity_, sources.size());
    }
    return sources;
  }

 private:
  Tokens encoded(const std::string& prefix, std::string_view text) const {
    return marks_.source(tokenizer_.encode(prefix + std::string(text)));
  }

  void add_fitting(const std::string& prefix, std::string_view text,
                   std::vector<Tokens>& sources) const {
    text = trim(text);
    Tokens tokens = encoded(prefix, text);
    if (std::ssize(tokens) <= capacity_) return sources.push_back(std::move(tokens));
    const size_t middle = middle_of(text);
    if (middle == 0) {
      fail<ArgumentError>("the prompt leaves no room in the {} tokens that the model takes",
                          capacity_);
    }
    add_fitting(prefix, text.substr(0, middle), sources);
    add_fitting(prefix, text.substr(middle), sources);
  }

  const Tokenizer& tokenizer_;
  TaskMarks marks_;
  int64_t capacity_;
  bool always_split_;
  bool translating_;
};

// Chinese and Japanese put no space between sentences.
bool takes_space_after(std::string_view text) {
  const char32_t last = last_character(text).code;
  return (last < 0x3000 || last > 0x9FFF) && (last < 0xFF00 || last > 0xFFEF);
}

void append(const Result& part, Result& whole) {
  if (!whole.text.empty() && !part.text.empty() && takes_space_after(whole.text)) whole.text += ' ';
  whole.text += part.text;
  whole.token_ids.insert(whole.token_ids.end(), part.token_ids.begin(), part.token_ids.end());
  whole.score += part.score;
  whole.finish_reason = std::max(whole.finish_reason, part.finish_reason);
}

}  // namespace

struct Translator::Impl : Runtime {
  Impl(const std::string& name, const ModelOptions& options)
      : Runtime(name, options, Task::translate), start(generation.start_token.value_or(-1)) {
    if (start < 0 || start >= model.spec.vocabulary_size) {
      generation.json["decoder_start_token_id"].reject("must be one of the model's tokens");
    }
  }

  // A multilingual Marian that isn't told its target picks one itself.
  void warn_if_untagged(const std::vector<std::string>& texts,
                        const TranslationOptions& options) const {
    if (!multilingual || !options.target_language.empty() || !options.prompt.empty()) return;
    const auto untagged = std::ranges::find_if(
        texts, [](const std::string& text) { return !is_blank(text) && marian_tag(text).empty(); });
    if (untagged == texts.end()) return;
    warn("input {} has no target language, and this model has several",
         untagged - texts.begin() + 1);
  }

  int32_t start;
  bool multilingual = model.spec.family == "marian" && marian_targets(tokenizer).size() > 1;
};

Translator::Translator(const std::string& model, const ModelOptions& options)
    : impl_(std::make_shared<Impl>(model, options)) {}

std::vector<Result> Translator::translate(const std::vector<std::string>& texts,
                                          const DecodingOptions& decoding,
                                          const TranslationOptions& options,
                                          const Monitor& monitor) const {
  const StopStrings stop(decoding.stop);
  const SourceEncoder encoder(*impl_, options);
  Request common{.prompt = {encoder.marks().start_token(impl_->start)},
                 .search = impl_->search_options(decoding)};
  encoder.marks().force_language(common.search);
  stop.apply_to(common, *impl_, {});
  check_texts(texts);
  impl_->warn_if_untagged(texts, options);
  std::vector<Request> requests;
  std::vector<size_t> owners;
  for (size_t index = 0; index < texts.size(); ++index) {
    for (Tokens& source : encoder.parts(texts[index], index)) {
      if (source.empty()) continue;
      requests.emplace_back(common).source = std::move(source);
      owners.push_back(index);
    }
  }
  std::vector<Outcome> outcomes =
      impl_->scheduler.run(std::move(requests), counting_inputs(monitor, texts.size()));
  std::vector<Result> results(texts.size());
  std::vector<bool> stopped(texts.size());
  for (size_t part = 0; part < outcomes.size(); ++part) {
    if (stopped[owners[part]]) continue;
    Result& whole = results[owners[part]];
    append(result_of(std::move(outcomes[part]), impl_->tokenizer, {}, StopStrings({})), whole);
    if (const size_t end = stop.find_in(whole.text); end != std::string::npos) {
      whole.text.resize(end);
      stopped[owners[part]] = true;
    }
  }
  for (size_t index = 0; index < results.size(); ++index) {
    if (results[index].finish_reason != FinishReason::length) continue;
    warn("input {}: the output was cut short at the length limit, with {} tokens", index + 1,
         results[index].token_ids.size());
  }
  return results;
}

std::vector<Score> Translator::score(const std::vector<std::string>& sources,
                                     const std::vector<std::string>& targets,
                                     const TranslationOptions& options,
                                     const Monitor& monitor) const {
  if (sources.size() != targets.size()) {
    fail<ArgumentError>("there are {} sources but {} targets", sources.size(), targets.size());
  }
  const SourceEncoder encoder(*impl_, options);
  check_texts(sources);
  check_texts(targets);
  const int64_t capacity = impl_->model.spec.max_positions;
  std::vector<Score> scores(sources.size());
  std::vector<Request> requests;
  for (size_t index = 0; index < sources.size(); ++index) {
    Tokens source = encoder.whole(sources[index]);
    Tokens target =
        encoder.marks().target(impl_->tokenizer.encode(targets[index], {.target = true}));
    if (std::ssize(source) > capacity || std::ssize(target) >= capacity) {
      warn("input {} is longer than the {} tokens that the model takes; only its start is scored",
           index + 1, capacity);
      source.resize(std::min(std::ssize(source), capacity));
      target.resize(std::min(std::ssize(target), capacity - 1));
    }
    scores[index].token_ids = target;
    target.insert(target.begin(), encoder.marks().start_token(impl_->start));
    requests.push_back({.source = std::move(source), .prompt = std::move(target), .score_from = 1});
  }
  std::vector<Outcome> outcomes = read_prompts(impl_->scheduler, std::move(requests), monitor);
  for (size_t index = 0; index < scores.size(); ++index) {
    scores[index].log_probs = std::move(outcomes[index].prompt_log_probs);
  }
  return scores;
}

Tensor Translator::logits(std::span<const int32_t> source_ids, std::span<const int32_t> decoder_ids,
                          const Monitor& monitor) const {
  if (decoder_ids.empty()) return Tensor::empty({0, impl_->model.spec.vocabulary_size});
  return prompt_logits(impl_->scheduler,
                       {.source = {source_ids.begin(), source_ids.end()},
                        .prompt = {decoder_ids.begin(), decoder_ids.end()}},
                       monitor);
}

}  // namespace treadle
