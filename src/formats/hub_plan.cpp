#include "formats/hub_plan.h"

#include <algorithm>

#include "formats/model_folder.h"

namespace treadle {
namespace {

using Names = std::vector<std::string>;

class Planner {
 public:
  Planner(const Snapshot& snapshot, const std::set<std::string>& asked)
      : snapshot_(snapshot), asked_(asked) {}

  DownloadPlan plan(ModelFiles needed) {
    if (needed == ModelFiles::adapter) {
      require(adapter_config_file);
      require(adapter_weights_file);
      return plan_;
    }
    // A repository may hold a tokenizer alone, and CTranslate2's oldest models have no config.
    if (is_ctranslate2()) {
      require_if_listed("config.json");
    } else if (needed != ModelFiles::tokenizer || snapshot_.may_exist("config.json")) {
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

  void require_if_listed(const std::string& file) {
    snapshot_.lists(file) ? require(file) : want(file);
  }

  bool is_known(const std::string& file) const {
    return snapshot_.has(file) || snapshot_.lists(file);
  }

  bool is_ctranslate2() const {
    const auto knows = [&](const WeightFiles& files) {
      return is_known(files.whole) || is_known(files.index);
    };
    return is_known(ctranslate2_weights_file) && !knows(safetensors_files) && !knows(pytorch_files);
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
    // There is no listing, or the model has no whole tokenizer, which its reader will report. But a
    // speech model's letters need only vocab.json.
    for (const Names& files : vocabulary_files()) {
      for (const std::string& file : files) require_if_listed(file);
    }
    const bool has_letters =
        snapshot_.has("vocab.json") && snapshot_.has("preprocessor_config.json");
    if (!has_letters && !is_ctranslate2() && snapshot_.may_exist("tokenizer.json")) {
      require("tokenizer.json");
    }
  }

  // The folders of Sentence Transformers' modules.
  void add_modules(ModelFiles needed) {
    if (!snapshot_.has("modules.json")) return;
    for (const auto& [prefix, has_weights] : module_folders(snapshot_.folder())) {
      if (snapshot_.may_exist(prefix + "config.json")) require(prefix + "config.json");
      if (!has_weights || needed < ModelFiles::weights) continue;
      const std::string safe = prefix + weights_file;
      const std::string pickled = prefix + pytorch_files.whole;
      const bool takes_pickle = !snapshot_.has(safe) && (snapshot_.has(pickled) || lacks(safe));
      const std::string& file = takes_pickle ? pickled : safe;
      if (snapshot_.may_exist(file)) require(file);
    }
  }

  // Whether the hub is known not to have a file.
  bool lacks(const std::string& file) const {
    return !is_known(file) && (!snapshot_.may_exist(file) || asked_.contains(file));
  }

  // As far as the cache tells: one file or shards, never both, since some models have both.
  Names files_of(const WeightFiles& files) const {
    if (snapshot_.has(files.whole)) return {files.whole};
    if (!snapshot_.has(files.index)) {
      return {!snapshot_.lists(files.whole) && snapshot_.lists(files.index) ? files.index
                                                                            : files.whole};
    }
    Names names{files.index};
    for (const auto& shard : read_shard_index(snapshot_.folder() / files.index)) {
      names.push_back(shard.first);
    }
    return names;
  }

  void add_checkpoint(const WeightFiles& files) {
    const Names names = files_of(files);
    for (const std::string& file : names) require(file);
    if (!is_known(names.front())) want(files.index);
  }

  // Safetensors are preferred, but not to a pickle that is already here.
  void add_weights() {
    const auto has = [&](const std::string& file) { return snapshot_.has(file); };
    const auto offers = [&](const WeightFiles& files) {
      return !lacks(files.whole) || !lacks(files.index);
    };
    const bool begun = has(safetensors_files.whole) || has(safetensors_files.index);
    if (!begun && (std::ranges::all_of(files_of(pytorch_files), has) ||
                   (!is_ctranslate2() && !offers(safetensors_files) && offers(pytorch_files)))) {
      add_checkpoint(pytorch_files);
    } else if (is_ctranslate2() ||
               (!offers(safetensors_files) && !lacks(ctranslate2_weights_file))) {
      require(ctranslate2_weights_file);
      for (const std::string& file : ctranslate2_vocabulary_files()) require_if_listed(file);
    } else {
      add_checkpoint(safetensors_files);
    }
  }

  const Snapshot& snapshot_;
  const std::set<std::string>& asked_;
  DownloadPlan plan_;
};

}  // namespace

DownloadPlan plan_download(const Snapshot& snapshot, ModelFiles needed,
                           const std::set<std::string>& asked) {
  return Planner(snapshot, asked).plan(needed);
}

}  // namespace treadle
