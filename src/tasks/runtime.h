#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "core/profile/events.h"
#include "decoding/generation_config.h"
#include "decoding/scheduler.h"
#include "formats/json.h"
#include "treadle/options.h"
#include "treadle/tokenizer.h"

namespace treadle {

namespace ctranslate2 {
struct StoredModel;
}

// Throws if an option other than the device is invalid, or if this thread is recording. Returns the
// compute type, or nothing for auto.
std::optional<WeightType> check_options(const ModelOptions& options);
// Checks them too, so that what can be refused is before the weights are fetched.
Device checked_device(const ModelOptions& options);

// A model whose files are all at hand.
struct FoundModel {
  std::filesystem::path folder;
  Json config;
  ModelSpec spec;
  // Set for a CTranslate2 model. Its `config` then says in Transformers' terms what its files do.
  std::shared_ptr<const ctranslate2::StoredModel> stored;
};

// Refuses an unknown architecture, or a model that isn't for `task`, before fetching its weights.
// Of the options, it takes the files.
FoundModel find_model(const std::string& name, std::optional<Task> task = {},
                      const ModelOptions& options = {});
// The same, for what needs a checkpoint: a CTranslate2 model is refused as one that can't `action`.
FoundModel find_checkpoint(const std::string& name, std::string_view action,
                           std::optional<Task> task = {}, const ModelOptions& options = {});

Model load_found(const FoundModel& found, const std::string& name, const ModelOptions& options,
                 Device device);

// A loaded model with all that a task needs to run it. Work outside the scheduler runs under a
// ThreadLimit of `threads`. A CTranslate2 model's `folder` is its tokenizer's, if that is another,
// since the settings for languages and pooling lie with the tokenizer.
struct Runtime : FoundModel {
  // Throws an ArgumentError if the model is made for another task.
  Runtime(const std::string& name, const ModelOptions& options, Task task);
  Runtime(FoundModel found, const std::string& name, const ModelOptions& options, Device device);

  SearchOptions search_options(const DecodingOptions& chosen) const;

  int threads;
  GenerationConfig generation;  // empty for a model with no decoder
  Tokenizer tokenizer;
  Model model;
  Scheduler scheduler;

 private:
  // The stage lasts until every member is ready.
  Runtime(const std::string& name, const ModelOptions& options, Task task, Device device,
          const profile::Stage& loading);
};

[[noreturn]] void fail_as_cancelled();
// Throws CancelledError if the monitor says so.
void check_cancelled(const Monitor& monitor);

}  // namespace treadle
