#include "formats/model_folder.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "formats/json.h"

namespace treadle {
namespace {

constexpr size_t max_path_bytes = 255;

constexpr auto other_formats = std::to_array<std::pair<const char*, std::string_view>>({
    {"tf_model.h5", "use the model's PyTorch version"},
    {"flax_model.msgpack", "use the model's PyTorch version"},
    {"model.onnx", "use the Transformers checkpoint that it was made from"},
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
      {"sentencepiece.bpe.model", "vocab.json"},
      {"sentencepiece.bpe.model"}};
  return sets;
}

const std::vector<std::string>& ctranslate2_vocabulary_files() {
  static const std::vector<std::string> files = [] {
    std::vector<std::string> names{"vmap.txt"};
    for (const char* side : {"", "shared_", "source_", "target_", "source_1_", "source_2_",
                             "source_3_", "source_4_"}) {
      names.push_back(fmt::format("{}vocabulary.json", side));
      names.push_back(fmt::format("{}vocabulary.txt", side));
    }
    return names;
  }();
  return files;
}

std::vector<ModuleFolder> module_folders(const std::filesystem::path& folder) {
  std::vector<ModuleFolder> folders;
  for (const Json& module : Json::read_if_present(folder / "modules.json").elements()) {
    const auto type = module["type"].as<std::string>();
    const bool dense = type.ends_with("Dense");
    if (!dense && !type.ends_with("Pooling")) continue;
    const auto path = module["path"].as<std::string>();
    if (!is_inner_path(path)) module["path"].reject("must be a folder in the model's folder");
    folders.push_back({path + "/", dense});
  }
  return folders;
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
  add(std::array{"config.json", "target_vocab.json"});
  add(settings_files);
  add(minor_files);
  for (const std::vector<std::string>& names : vocabulary_files()) add(names);
  for (const auto& [prefix, has_weights] : module_folders(folder)) {
    add(std::array{prefix + "config.json"});
    if (!has_weights) continue;
    std::error_code ignored;
    const bool pickled = !std::filesystem::exists(folder / (prefix + weights_file), ignored);
    add(std::array{prefix + (pickled ? pytorch_files.whole : weights_file)});
  }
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
      fail<UnsupportedError>("{}: the weights are in {}, which Treadle doesn't read; {}", model,
                             name, advice);
    }
  }
  fail<NotFoundError>("{}: the model has no weights: there is neither {} nor {}", model,
                      weights_file, pytorch_files.whole);
}

}  // namespace treadle
