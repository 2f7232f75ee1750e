#include "formats/hub_plan.h"

#include <algorithm>

#include "formats/model_folder.h"

namespace treadle {
namespace {

using Names = std::vector<std::string>;

class Planner {
 public:
  explicit Planner(const Snapshot& snapshot) : snapshot_(snapshot) {}

  DownloadPlan plan(ModelFiles needed) {
    if (needed == ModelFiles::adapter) {
      require(adapter_config_file);
      require(adapter_weights_file);
      return plan_;
    }
    // A repository may hold a tokenizer alone.
    if (needed != ModelFiles::tokenizer || snapshot_.may_exist("config.json")) {
      require("config.json");
    }
    if (needed >= ModelFiles::tokenizer) {
      add_settings();
      add_vocabulary();
      add_modules(needed);
    }
    if (needed >= ModelFiles::weights) add_weights();
    return plan_;
  }

 private:
  void want(const std::string& file) {
    if (snapshot_.may_exist(file)) plan_.wanted.insert(file);
  }

  void require(const std::string& file) {
    plan_.wanted.insert(file);
    if (!snapshot_.has(file)) plan_.missing.push_back(file);
  }

  void add_settings() {
    for (const char* file : settings_files) {
      want(file);
      if (snapshot_.lists(file) && !snapshot_.has(file)) plan_.missing_settings.emplace_back(file);
    }
    for (const char* file : minor_files) want(file);
    // Naming the usual pooling folder before modules.json arrives saves a run of `hf`.
    want("1_Pooling/config.json");
  }

  void add_vocabulary() {
    const auto first_where = [&](bool (Snapshot::*test)(const std::string&) const) {
      return std::ranges::find_if(vocabulary_files(), [&](const Names& files) {
        return std::ranges::all_of(files,
                                   [&](const auto& file) { return (snapshot_.*test)(file); });
      });
    };
    for (const auto found : {first_where(&Snapshot::has), first_where(&Snapshot::lists)}) {
      if (found == vocabulary_files().end()) continue;
      for (const std::string& file : *found) require(file);
      return;
    }
    // Either there is no listing, or the model has no tokenizer, which its reader will report.
    for (const Names& files : vocabulary_files()) {
      for (const std::string& file : files) want(file);
    }
    if (snapshot_.may_exist("tokenizer.json")) require("tokenizer.json");
  }

  // The folders of Sentence Transformers' modules.
  void add_modules(ModelFiles needed) {
    if (!snapshot_.has("modules.json")) return;
    for (const std::string& file :
         module_files(snapshot_.folder(), needed >= ModelFiles::weights)) {
      if (snapshot_.may_exist(file)) require(file);
    }
  }

  // One file or shards, never both: some models are published both ways.
  void add_weights() {
    if (snapshot_.has(weights_file)) return require(weights_file);
    if (snapshot_.has(shard_index_file)) {
      require(shard_index_file);
      for (const auto& shard : read_shard_index(snapshot_.folder() / shard_index_file)) {
        require(shard.first);
      }
    } else if (snapshot_.lists(weights_file)) {
      require(weights_file);
    } else {
      want(shard_index_file);
      require(snapshot_.lists(shard_index_file) ? shard_index_file : weights_file);
    }
  }

  const Snapshot& snapshot_;
  DownloadPlan plan_;
};

}  // namespace

DownloadPlan plan_download(const Snapshot& snapshot, ModelFiles needed) {
  return Planner(snapshot).plan(needed);
}

}  // namespace treadle
