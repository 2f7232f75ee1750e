#include "tasks/speech/ctc/model.h"

#include <algorithm>

#include "audio/filter_bank.h"
#include "audio/units.h"
#include "core/errors.h"
#include "formats/hub.h"
#include "models/acoustic_model.h"
#include "models/config.h"
#include "models/ctranslate2/stored_model.h"
#include "tasks/results.h"
#include "treadle/values.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr int64_t max_mel_bins = 256;

// Empty for a model in memory that names no tokenizer.
fs::path tokenizer_folder(const FoundModel& found, const ModelOptions& options) {
  return options.tokenizer.empty() ? found.folder
                                   : locate_model(options.tokenizer, ModelFiles::tokenizer);
}

// CTranslate2's converter lists the letters in the order of their file, not of their ids, and
// Transformers saves that file sorted. Added tokens come last.
bool has_lost_its_order(const ctranslate2::Vocabulary& vocabulary) {
  constexpr int32_t most_added = 4;
  for (int32_t id = 1; id < vocabulary.size() - most_added; ++id) {
    if (vocabulary.token(id) < vocabulary.token(id - 1)) return false;
  }
  return true;
}

Alphabet read_alphabet(const FoundModel& found, const std::string& name,
                       const ModelOptions& options) {
  const fs::path folder = tokenizer_folder(found, options);
  std::error_code ignored;
  if (!found.stored || !options.tokenizer.empty() ||
      (!folder.empty() && fs::exists(folder / "vocab.json", ignored))) {
    return {folder, found.spec.vocabulary_size};
  }
  if (has_lost_its_order(found.stored->vocabulary)) {
    fail<NotFoundError>(
        "{}: its vocabulary is sorted, so it doesn't tell which output is which letter; name the "
        "model that it was converted from with --tokenizer (tokenizer= in Python)",
        name);
  }
  return {*found.stored->vocabulary.table(), found.spec.vocabulary_size};
}

}  // namespace

CtcModel::CtcModel(const FoundModel& found, const std::string& name, const ModelOptions& options,
                   Device device)
    : threads_(options.threads),
      alphabet_(read_alphabet(found, name, options)),
      model_(load_found(found, name, options, device)) {
  const AcousticModel& acoustic = *model_.acoustic;
  if (!acoustic.head || !acoustic.feature_projection) {
    fail<UnsupportedError>("{}: the model was converted without its {}, so it can't transcribe",
                           name, acoustic.feature_projection ? "CTC head" : "convolutions");
  }
  read_input_settings(found.stored ? tokenizer_folder(found, options) : found.folder);
  // Chunks must overlap, and still get on.
  const int64_t rows = window_samples / (hop() / acoustic.hop());
  if (hop() > sample_rate || acoustic.frames_for(rows) * hop() < window_samples * 9 / 10) {
    fail<UnsupportedError>("{}: the model's frames are too long to transcribe with", name);
  }
}

void CtcModel::read_input_settings(const fs::path& folder) {
  Json settings;
  if (!folder.empty()) {
    settings = Json::read_if_present(folder / "processor_config.json")["feature_extractor"];
    if (settings.is_null()) settings = Json::read_if_present(folder / "preprocessor_config.json");
  }
  require_setting(settings, "sampling_rate", std::to_string(sample_rate));
  if (model_.acoustic->waveform) {
    require_setting(settings, "feature_size", "1");
    standardizes_ = settings["do_normalize"].value_or(true);
    return;
  }
  stacked_ = size_in(settings, "stride", stacked_);
  const int64_t width = model_.acoustic->input_width;
  const int64_t bins = size_in(settings, "num_mel_bins", std::max<int64_t>(width / stacked_, 1));
  if (bins * stacked_ != width || bins > max_mel_bins) {
    fail<FormatError>(
        "{}: the features are {} frames of {} mel bins, but the model takes {} numbers, and the "
        "limit on bins is {}",
        folder.string(), stacked_, bins, width, max_mel_bins);
  }
}

int64_t CtcModel::hop() const {
  return model_.acoustic->hop() * (model_.acoustic->waveform ? 1 : stacked_ * frame_samples);
}

Tensor CtcModel::input_for(std::span<const float> samples) const {
  if (!model_.acoustic->waveform) {
    return filter_bank_features(samples, model_.acoustic->input_width / stacked_, stacked_);
  }
  return standardizes_ ? standardized_samples(samples)
                       : Tensor::of(samples, {std::ssize(samples), 1});
}

int64_t CtcModel::frames_for(const Tensor& input) const {
  return model_.acoustic->frames_for(input.size(0));
}

Tensor CtcModel::logits(const Tensor& input) const {
  if (frames_for(input) == 0) return Tensor::empty({0, model_.spec.vocabulary_size});
  const auto scope = model_.use_stream();
  Tensor output = to_device((*model_.acoustic)(input), {});
  check_finite(output);
  return output;
}

}  // namespace treadle
