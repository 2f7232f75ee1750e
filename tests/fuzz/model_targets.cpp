// Whole folders, through the public classes. A model that loads also runs, since a wrong size may
// show only then.

#include "fields/config.h"
#include "formats/model_folder.h"
#include "fuzz/targets.h"
#include "optim/configs.h"
#include "treadle/elementwise.h"
#include "treadle/encoder.h"
#include "treadle/generator.h"
#include "treadle/info.h"
#include "treadle/transcriber.h"
#include "treadle/translator.h"

namespace treadle::fuzz {
namespace {

namespace fs = std::filesystem;

// A config may well describe a field that takes gigabytes. Those are read, but not made.
constexpr int64_t most_trained_parameters = 1 << 13;

void run_model(const fs::path& folder) {
  ModelOptions options{.device = "cpu", .threads = 1};
  if (fs::is_directory(folder / "adapter")) options.adapter = folder / "adapter";
  const DecodingOptions brief{.beam_size = 1, .max_new_tokens = 2, .min_new_tokens = 0};
  const ModelInfo info = inspect(folder);
  if (info.task == "generate") {
    Generator(folder, options).generate({"a b"}, brief);
  } else if (info.task == "translate") {
    Translator(folder, options).translate({"a b"}, brief);
  } else if (info.task == "embed") {
    const Encoder encoder(folder, options);
    encoder.embed({"a b"});
    if (!encoder.labels().empty()) encoder.classify_pairs({"a"}, {"b"});
  } else {
    const Transcriber transcriber(folder, options);
    // Whisper always hears 30 seconds, which takes too long.
    if (info.decoder_layers == 0) transcriber.transcribe(std::vector<float>(4000, 0.1F));
  }
}

// The file has the keys of a field's config, and "input_dims".
void run_field(const fs::path& folder, std::string_view text) {
  constexpr int64_t outputs = 3;
  const Json config = fields::parse_config(text);
  const auto inputs = config["input_dims"].as<int64_t>();
  const fields::Architecture field = fields::read_field(config, inputs, outputs, {});
  optim::OptimizerConfig(config["optimizer"]).boundaries();
  if (field.parameter_count() > most_trained_parameters) return;
  fields::Trainer trainer(inputs, outputs, text);
  if (fs::exists(folder / "snapshot")) trainer.import_snapshot(folder / "snapshot");
  trainer.step(
      {.inputs = Tensor::zeros({2, inputs}) + 0.3F, .targets = Tensor::zeros({2, outputs})});
}

}  // namespace

void fuzz_model_bin(const Files& files) {
  const fs::path& folder = write_folder(files);
  if (!bytes_named(files, ctranslate2_weights_file).empty()) run_model(folder);
}

void fuzz_config(const Files& files) {
  const fs::path& folder = write_folder(files);
  if (const std::string_view field = bytes_named(files, "field.json"); !field.empty()) {
    run_field(folder, field);
  } else if (fs::exists(folder / "field.safetensors")) {
    fields::Trainer::load(folder / "field.safetensors");
  } else {
    run_model(folder);
  }
}

}  // namespace treadle::fuzz
