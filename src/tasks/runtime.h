#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/profile/events.h"
#include "decoding/generation_config.h"
#include "decoding/scheduler.h"
#include "formats/json.h"
#include "treadle/options.h"
#include "treadle/tokenizer.h"

namespace treadle {

// Throws if an option other than the device is invalid, or if this thread is recording. Returns the
// compute type, or nothing for auto.
std::optional<WeightType> check_options(const ModelOptions& options);

// A model whose files are all at hand.
struct FoundModel {
  std::filesystem::path folder;
  Json config;
  ModelSpec spec;
};

// Refuses an unknown architecture, or a model that isn't for `task`, before fetching its weights.
FoundModel find_model(const std::string& name, std::optional<Task> task = {});

// A loaded model with all that a task needs to run it. Work outside the scheduler runs under a
// ThreadLimit of `threads`.
struct Runtime : FoundModel {
  // Throws an ArgumentError if the model is made for another task.
  Runtime(const std::string& name, const ModelOptions& options, Task task);

  SearchOptions search_options(const DecodingOptions& chosen) const;

  int threads;
  Tokenizer tokenizer;
  Model model;
  GenerationConfig generation;  // empty for a model with no decoder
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
