#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "core/storage.h"
#include "formats/json.h"

namespace treadle::ctranslate2 {

// Whether the folder's weights are a model.bin, and nothing that Transformers saves.
bool is_model_folder(const std::filesystem::path& folder);

// The files of a model that CTranslate2's converters made. Copies share those in memory.
class Files {
 public:
  static Files in_folder(std::filesystem::path folder);
  // `name` stands for the folder in errors.
  static Files in_memory(std::string name, std::map<std::string, std::string> contents);

  // Each gives null if there is no such file. Text may be as long as a JSON file.
  std::shared_ptr<Storage> open(const std::string& name) const;
  std::shared_ptr<Storage> open_text(const std::string& name) const;
  Json json(const std::string& name) const;

  // What errors call the folder, and a file in it.
  std::string origin() const { return folder_.string(); }
  std::string origin(const std::string& name) const { return (folder_ / name).string(); }

 private:
  std::filesystem::path folder_;
  bool mapped_ = true;
  std::map<std::string, std::shared_ptr<Storage>> contents_;
};

}  // namespace treadle::ctranslate2
