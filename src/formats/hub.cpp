#include "formats/hub.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "core/platform/environment.h"
#include "formats/hub_download.h"
#include "formats/hub_plan.h"
#include "formats/model_folder.h"
#include "treadle/permissions.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

// Two do for any model: one for the shard index and the list of modules, one for what they name.
// The others are for trying each format where there is no listing, and for a branch that moves.
constexpr int max_downloads = 6;

[[noreturn]] void fail_without_config(const std::string& model, std::string_view config) {
  fail<NotFoundError>("{}: there is no {}, so this isn't a {}", model, config,
                      config == adapter_config_file ? "PEFT adapter" : "Transformers model");
}

void require_online(const HubModel& model, const std::string& file) {
  if (const Permissions allowed = permissions(); !allowed.downloads || !allowed.subprocesses) {
    fail<DownloadError>(
        "{}: no such folder, and the cache in {} lacks its {}; this program forbids {}", model.name,
        hub_cache_folder().string(), file,
        allowed.downloads ? "subprocesses, which a download needs" : "downloads");
  }
  for (const char* variable : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    if (!platform::environment_flag(variable)) continue;
    fail<DownloadError>(
        "{}: no such folder, and the cache in {} lacks its {}; unset {} to download it", model.name,
        hub_cache_folder().string(), file, variable);
  }
}

void announce(const HubModel& model, const Snapshot& snapshot, const DownloadPlan& plan,
              const std::string& file) {
  double megabytes = 0;
  for (const std::string& wanted : plan.wanted) {
    if (!snapshot.has(wanted)) megabytes += snapshot.listed_bytes(wanted) / 1e6;
  }
  inform("downloading {}: {}", model.name,
         megabytes >= 1 ? fmt::format("{} MB", std::round(megabytes)) : file);
}

// For a file that `hf` was asked for and didn't bring.
[[noreturn]] void fail_on_absent(const HubModel& model, const Snapshot& snapshot,
                                 const std::string& file) {
  if (snapshot.may_exist(file)) {
    fail<DownloadError>(
        "{}: the download brought no {}; the model lacks it, or the network is down", model.name,
        file);
  }
  if (file == "config.json" || file == adapter_config_file) fail_without_config(model.name, file);
  if (file == weights_file) {
    fail_without_weights(model.name, [&](const std::string& name) { return snapshot.lists(name); });
  }
  fail<NotFoundError>("{}: the model on Hugging Face lacks {}", model.name, file);
}

// A program that wanted only the Transformer may have cached the model without these files.
void warn_if_modules_are_unknown(const HubModel& model) {
  const Snapshot snapshot(model);
  if (snapshot.has("modules.json") || !snapshot.may_exist("modules.json")) return;
  warn(
      "the cache has no modules.json for {0}, so its embeddings are plain means; if the model has "
      "its own pooling, `hf download {0} --include '*.json'` fetches it",
      model.name);
}

fs::path fetch(const HubModel& model, ModelFiles needed) {
  std::set<std::string> asked;
  for (int downloads = 0;; ++downloads) {
    const Snapshot snapshot(model);
    const DownloadPlan plan = plan_download(snapshot, needed, asked);
    const bool usable = plan.missing.empty();
    if (usable && plan.missing_settings.empty()) return snapshot.folder();

    const std::string& file = usable ? plan.missing_settings.front() : plan.missing.front();
    try {
      if (std::ranges::includes(asked, plan.wanted) || downloads == max_downloads) {
        fail_on_absent(model, snapshot, file);
      }
      require_online(model, file);
      announce(model, snapshot, plan, file);
      download_files(model, plan.wanted);
      asked.insert(plan.wanted.begin(), plan.wanted.end());
    } catch (const FileError& error) {
      if (!usable) throw;
      warn("going on without {}, which may change the results: {}", file, error.what());
      return snapshot.folder();
    }
  }
}

}  // namespace

fs::path locate_model(const std::string& model, ModelFiles needed) {
  const bool is_adapter = needed == ModelFiles::adapter;
  const char* role = is_adapter ? "adapter" : "model";
  const char* config = is_adapter ? adapter_config_file : "config.json";
  if (model.empty() || model.find('\0') != std::string::npos) {
    fail<ArgumentError>("{}: {} is neither a folder nor a model's name", role, json_quote(model));
  }
  std::error_code ignored;
  if (fs::is_directory(model, ignored)) {
    const auto has = [&](const char* file) {
      return fs::exists(fs::symlink_status(fs::path(model) / file, ignored));
    };
    const bool needs_none =
        needed == ModelFiles::tokenizer || (!is_adapter && has(ctranslate2_weights_file));
    if (!needs_none && !has(config)) fail_without_config(model, config);
    return model;
  }
  if (fs::exists(model, ignored)) {
    fail<ArgumentError>("{}: this is a file; give the {}'s folder, which holds {}", model, role,
                        config);
  }
  const std::optional<HubModel> hub_model = HubModel::parse(model);
  if (!hub_model) {
    fail<NotFoundError>(
        "{}: no such folder, nor is it a Hugging Face name (owner/model or owner/model@revision)",
        model);
  }
  fs::path folder = fetch(*hub_model, needed);
  if (needed == ModelFiles::pooling) warn_if_modules_are_unknown(*hub_model);
  return folder;
}

}  // namespace treadle
