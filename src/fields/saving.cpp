// A trainer's own files. docs/fields.md describes them.

#include "fields/config.h"
#include "fields/trainer_state.h"
#include "formats/elements.h"
#include "formats/json_size.h"
#include "formats/safetensors.h"
#include "ops/checks.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle::fields {
namespace {

constexpr int64_t format_version = 1;
constexpr const char* header_key = "field";
constexpr const char* config_key = "field.config";
constexpr const char* inference_name = "params";
constexpr const char* trained_name = "training.params";
constexpr std::string_view optimizer_prefix = "training.optimizer.";

NamedTensors training_state(const Tensor& parameters, const optim::Optimizer& optimizer) {
  NamedTensors named{{trained_name, parameters}};
  for (const auto& [name, tensor] : optimizer.state_dict()) {
    named[std::string(optimizer_prefix) + name] = tensor;
  }
  return named;
}

Json json_in(const Metadata& metadata, const char* key, const std::filesystem::path& path) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) fail<FormatError>("{}: it holds no field", path.string());
  // Saving may lengthen a config's numbers, but it never adds to its values.
  check_json_size(found->second, max_config_bytes, path.string());
  return Json::parse(found->second, path.string());
}

Json header_of(const Metadata& metadata, const std::filesystem::path& path) {
  const Json header = json_in(metadata, header_key, path);
  const auto version = header["version"].as<int64_t>();
  if (version < 1) header["version"].reject("must be at least 1");
  if (version > format_version) {
    fail<UnsupportedError>(
        "{}: the field's format version is {}, and this Treadle reads up to {}; upgrade it",
        path.string(), version, format_version);
  }
  return header;
}

const Tensor& tensor_in(const Checkpoint& file, const std::string& name, const Shape& shape) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end()) fail<FormatError>("{}: it has no \"{}\"", file.origin, name);
  if (found->second.shape() != shape) {
    fail<FormatError>("{}: \"{}\" is {}, but the config needs {}", file.origin, name,
                      found->second.shape(), shape);
  }
  return found->second;
}

}  // namespace

void Trainer::save(const std::filesystem::path& path, bool with_optimizer,
                   const Metadata& metadata) const {
  for (const char* key : {header_key, config_key}) {
    if (!metadata.contains(key)) continue;
    fail<ArgumentError>("{}: the metadata's key \"{}\" is reserved", path.string(), key);
  }
  const std::lock_guard lock(state_->mutex);
  Metadata all = metadata;
  all[header_key] = fmt::format(
      R"({{"version": {}, "input_dims": {}, "output_dims": {}, "legacy_indexing": {}}})",
      format_version, state_->field->input_dims, state_->field->output_dims,
      state_->legacy_indexing);
  all[config_key] = state_->config_text;
  NamedTensors tensors;
  if (with_optimizer) tensors = training_state(state_->parameters, state_->optimizer);
  tensors[inference_name] = state_->inference_parameters();
  treadle::save(path, tensors, all);
}

Trainer Trainer::load(const std::filesystem::path& path, const TrainerOptions& options) {
  const Metadata metadata = load_metadata(path);
  const Json header = header_of(metadata, path);
  const Checkpoint file = open_safetensors(path);
  TrainerOptions chosen = options;
  chosen.field.legacy_indexing = header["legacy_indexing"].as<bool>();
  const Json config = json_in(metadata, config_key, path);
  auto field = std::make_shared<const Architecture>(
      read_field(config, header["input_dims"].as<int64_t>(), header["output_dims"].as<int64_t>(),
                 chosen.field));
  // Before anything is allocated.
  const Tensor& saved = tensor_in(file, inference_name, {field->parameter_count()});

  Trainer trainer(std::make_unique<State>(std::move(field), config, chosen));
  const State& state = *trainer.state_;
  const auto restore = [](Tensor target, const Tensor& view) {
    assign(target, to_device(copy_from_file(view), target.device()));
  };
  if (!file.tensors.contains(trained_name)) {
    restore(state.parameters, saved);
    return trainer;
  }
  for (const auto& [name, target] : training_state(state.parameters, state.optimizer)) {
    restore(target, tensor_in(file, name, target.shape()));
  }
  return trainer;
}

}  // namespace treadle::fields
