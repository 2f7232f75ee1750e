#include "formats/hub_plan.h"

#include <algorithm>

#include "formats/model_folder.h"

namespace treadle {
namespace {

using Names = std::vector<std::string>;

// Each of these makes a whole tokenizer. The first that a model has is the one that is read.
const std::vector<Names>& vocabularies() {
  static const std::vector<Names> sets{{"tokenizer.json"},
                                       {"source.spm", "target.spm", "vocab.json"},
                                       {"vocab.json", "merges.txt"},
                                       {"vocab.txt"},
                                       {"spiece.model"},
                                       {"tokenizer.model"},
                                       {"sentencepiece.bpe.model"}};
  return sets;
}

class Planner {
 public:
  explicit Planner(const Snapshot& snapshot) : snapshot_(snapshot) {}

  DownloadPlan plan(ModelFiles needed) {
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
    for (const char* file :
         {"generation_config.json", "preprocessor_config.json", "tokenizer_config.json",
          "modules.json", "sentence_bert_config.json"}) {
      want(file);
      if (snapshot_.lists(file) && !snapshot_.has(file)) plan_.missing_settings.emplace_back(file);
    }
    // Naming the usual pooling folder before modules.json arrives saves a run of `hf`.
    for (const char* file : {"special_tokens_map.json", "added_tokens.json",
                             "config_sentence_transformers.json", "1_Pooling/config.json"}) {
      want(file);
    }
  }

  void add_vocabulary() {
    const auto first_where = [&](bool (Snapshot::*test)(const std::string&) const) {
      return std::ranges::find_if(vocabularies(), [&](const Names& files) {
        return std::ranges::all_of(files,
                                   [&](const auto& file) { return (snapshot_.*test)(file); });
      });
    };
    for (const auto found : {first_where(&Snapshot::has), first_where(&Snapshot::lists)}) {
      if (found == vocabularies().end()) continue;
      for (const std::string& file : *found) require(file);
      return;
    }
    // Either there is no listing, or the model has no tokenizer, which its reader will report.
    for (const Names& files : vocabularies()) {
      for (const std::string& file : files) want(file);
    }
    if (snapshot_.may_exist("tokenizer.json")) require("tokenizer.json");
  }

  // The folders of Sentence Transformers' modules.
  void add_modules(ModelFiles needed) {
    if (!snapshot_.has("modules.json")) return;
    for (const Json& module : Json::read(snapshot_.folder() / "modules.json").elements()) {
      const auto type = module["type"].as<std::string>();
      const bool dense = type.ends_with("Dense");
      if (!dense && !type.ends_with("Pooling")) continue;
      const auto folder = module["path"].as<std::string>();
      if (!is_inner_path(folder)) module["path"].reject("must be a folder in the model's folder");
      Names files{folder + "/config.json"};
      if (dense && needed >= ModelFiles::weights) files.push_back(folder + "/" + weights_file);
      for (const std::string& file : files) {
        if (snapshot_.may_exist(file)) require(file);
      }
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
