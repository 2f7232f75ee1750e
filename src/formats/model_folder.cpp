#include "formats/model_folder.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "formats/json.h"

namespace treadle {
namespace {

constexpr size_t max_path_bytes = 255;

constexpr std::string_view resave = "load it in Transformers and call save_pretrained()";
constexpr std::string_view use_original = "use the Transformers checkpoint that it was made from";

constexpr auto other_formats = std::to_array<std::pair<const char*, std::string_view>>({
    {"pytorch_model.bin", resave},
    {"pytorch_model.bin.index.json", resave},
    {"tf_model.h5", "use the model's PyTorch version"},
    {"flax_model.msgpack", "use the model's PyTorch version"},
    {"model.bin", use_original},
    {"model.onnx", use_original},
});

}  // namespace

const std::vector<std::vector<std::string>>& vocabulary_files() {
  static const std::vector<std::vector<std::string>> sets{
      {"tokenizer.json"},
      {"source.spm", "target.spm", "vocab.json"},
      {"vocab.json", "merges.txt"},
      {"vocab.txt"},
      {"spiece.model"},
      {"tokenizer.model"},
      {"sentencepiece.bpe.model"}};
  return sets;
}

std::vector<std::string> module_files(const std::filesystem::path& folder, bool with_weights) {
  std::vector<std::string> files;
  for (const Json& module : Json::read_if_present(folder / "modules.json").elements()) {
    const auto type = module["type"].as<std::string>();
    const bool dense = type.ends_with("Dense");
    if (!dense && !type.ends_with("Pooling")) continue;
    const auto path = module["path"].as<std::string>();
    if (!is_inner_path(path)) module["path"].reject("must be a folder in the model's folder");
    files.push_back(path + "/config.json");
    if (dense && with_weights) files.push_back(path + "/" + weights_file);
  }
  return files;
}

std::set<std::filesystem::path> companion_files(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> present;
  const auto add = [&](const auto& names) {
    for (const auto& name : names) {
      std::error_code ignored;
      if (!std::filesystem::exists(folder / name, ignored)) continue;
      present.insert(std::filesystem::path(name).lexically_normal());
    }
  };
  add(std::array{"config.json", "target_vocab.json", "chat_template.jinja"});
  add(settings_files);
  add(minor_files);
  for (const std::vector<std::string>& names : vocabulary_files()) add(names);
  add(module_files(folder, /*with_weights=*/true));
  return present;
}

bool is_inner_path(std::string_view name) {
  const auto is_special = [](unsigned char letter) {
    return letter < ' ' || std::string_view("\\:*?[").find(letter) != std::string_view::npos;
  };
  if (name.size() > max_path_bytes || name.starts_with('-')) return false;
  const std::string framed = fmt::format("/{}/", name);
  return std::ranges::none_of(name, is_special) && framed.find("//") == std::string::npos &&
         framed.find("/../") == std::string::npos;
}

std::map<std::string, std::vector<std::string>> read_shard_index(
    const std::filesystem::path& path) {
  const Json weight_map = Json::read(path)["weight_map"];
  std::map<std::string, std::vector<std::string>> shards;
  weight_map.for_each_member([&](const std::string& tensor, const Json& value) {
    const auto shard = value.as<std::string>();
    if (!is_inner_path(shard)) {
      value.reject(fmt::format("is in the shard {}, which isn't a file in the model's folder",
                               json_quote(shard)));
    }
    shards[shard].push_back(tensor);
  });
  if (shards.empty()) weight_map.reject("names no tensors");
  return shards;
}

void fail_without_weights(std::string_view model,
                          FunctionRef<bool(const std::string& name)> has_file) {
  for (const auto& [name, advice] : other_formats) {
    if (has_file(name)) {
      fail<UnsupportedError>("{}: the weights are in {}, and Treadle reads only safetensors; {}",
                             model, name, advice);
    }
  }
  fail<NotFoundError>("{}: the model has no weights: there is neither {} nor {}", model,
                      weights_file, shard_index_file);
}

}  // namespace treadle
