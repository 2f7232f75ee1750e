#include "treadle/translator.h"

#include "core/errors.h"
#include "core/load_watch.h"
#include "core/platform/write_file.h"
#include "tasks/prompts.h"
#include "tasks/reloadable.h"
#include "tasks/result_lines.h"
#include "tasks/translation/translation.h"
#include "text/unicode.h"

namespace treadle {
namespace {

using Lines = std::vector<std::string>;
using Answer = FunctionRef<std::string(const Lines& lines, size_t first, const Monitor& monitor)>;

// Writes the answers to the reader's lines, a batch at a time. The last batch is empty.
void answer_lines(LineReader& reader, const std::filesystem::path& output, const Monitor& monitor,
                  Answer answer) {
  const Monitor all_or_nothing = throwing(monitor);
  platform::write_file(output, [&](platform::Append append) {
    for (bool more = true; more;) {
      const size_t first = reader.line_number();
      const Lines lines = reader.read_lines(batch_lines);
      append(answer(lines, first, as_share(all_or_nothing, first, 0)));
      more = !lines.empty();
    }
  });
}

}  // namespace

struct Translator::Impl : Reloadable<TranslationModel> {
  using Reloadable::Reloadable;
};

Translator::Translator(const std::string& model, const ModelOptions& options,
                       const Monitor& monitor) {
  const LoadWatch watch(monitor);
  impl_ = std::make_shared<Impl>(model, options);
}

std::vector<Result> Translator::translate(const std::vector<std::string>& texts,
                                          const DecodingOptions& decoding,
                                          const TranslationOptions& options,
                                          const Monitor& monitor) const {
  const auto model = impl_->get();
  const Translation translation(*model, decoding, options);
  translation.check_count(texts.size());
  return translation.translate(texts, 0, monitor);
}

std::future<std::vector<Result>> Translator::translate_async(std::vector<std::string> texts,
                                                             DecodingOptions decoding,
                                                             TranslationOptions options,
                                                             Monitor monitor) const {
  return std::async(std::launch::async, &Translator::translate, *this, std::move(texts),
                    std::move(decoding), std::move(options), std::move(monitor));
}

int64_t Translator::translate_file(const std::filesystem::path& source,
                                   const std::filesystem::path& output,
                                   const DecodingOptions& decoding,
                                   const TranslationOptions& options,
                                   const Monitor& monitor) const {
  if (decoding.return_log_probs || decoding.return_logits || options.return_attention) {
    fail<ArgumentError>("a file takes only text: no log-probabilities, logits or attention");
  }
  const auto model = impl_->get();
  const Translation translation(*model, decoding, options);
  LineReader reader(source);
  answer_lines(reader, output, monitor, [&](const Lines& lines, size_t first, const Monitor& part) {
    if (lines.empty()) translation.check_count(first);
    std::string text;
    for (const Result& result : translation.translate(lines, first, part)) {
      text += on_one_line(result.text) + '\n';
      for (const Result& other : result.others) text += on_one_line(other.text) + '\n';
      text.append(decoding.num_hypotheses - 1 - result.others.size(), '\n');
    }
    return text;
  });
  return reader.line_number();
}

std::vector<Score> Translator::score(const std::vector<std::string>& sources,
                                     const std::vector<std::string>& targets,
                                     const TranslationOptions& options,
                                     const Monitor& monitor) const {
  return score_translations(*impl_->get(), sources, targets, 0, options, monitor);
}

int64_t Translator::score_file(const std::filesystem::path& source,
                               const std::filesystem::path& target,
                               const std::filesystem::path& output,
                               const TranslationOptions& options, const Monitor& monitor) const {
  const auto model = impl_->get();
  LineReader reader(source);
  LineReader targets(target);
  answer_lines(reader, output, monitor, [&](const Lines& lines, size_t first, const Monitor& part) {
    const Lines translations = matching_lines(reader, targets, lines.size());
    const auto scores = score_translations(*model, lines, translations, first, options, part);
    std::string text;
    for (size_t index = 0; index < lines.size(); ++index) {
      const bool is_gap = is_blank(lines[index]) && is_blank(translations[index]);
      text += (is_gap ? "" : json_of(scores[index])) + '\n';
    }
    return text;
  });
  return reader.line_number();
}

Tensor Translator::logits(std::span<const int32_t> source_ids, std::span<const int32_t> decoder_ids,
                          const Monitor& monitor) const {
  const auto model = impl_->get();
  if (decoder_ids.empty()) return Tensor::empty({0, model->model.spec.vocabulary_size});
  return prompt_logits(model->scheduler,
                       {.source = {source_ids.begin(), source_ids.end()},
                        .prompt = {decoder_ids.begin(), decoder_ids.end()}},
                       monitor);
}

void Translator::unload() {
  impl_->unload();
}

void Translator::reload() {
  impl_->reload();
}

bool Translator::is_loaded() const {
  return impl_->is_loaded();
}

}  // namespace treadle
