#pragma once

#include <filesystem>
#include <string>

#include "core/profile/events.h"
#include "decoding/generation_config.h"
#include "decoding/scheduler.h"
#include "formats/json.h"
#include "treadle/options.h"
#include "treadle/tokenizer.h"

namespace treadle {

// A loaded model with all that a task needs to run it. Work outside the scheduler runs under a
// ThreadLimit of `threads`.
struct Runtime {
  // Throws an ArgumentError if the model is made for another task.
  Runtime(const std::string& name, const ModelOptions& options, Task task)
      : Runtime(name, options, task, profile::Stage(profile::loading)) {}

  SearchOptions search_options(const DecodingOptions& chosen) const;

  int threads;
  std::filesystem::path folder;
  Json config;
  Tokenizer tokenizer;
  Model model;
  GenerationConfig generation;  // empty for a model with no decoder
  Scheduler scheduler;

 private:
  // The stage lasts until every member is ready.
  Runtime(const std::string& name, const ModelOptions& options, Task task,
          const profile::Stage& loading);
};

// From the model's config alone, so that its weights needn't be fetched.
ModelSpec describe_by_name(const std::string& name);

[[noreturn]] void fail_as_cancelled();
// Throws CancelledError if the monitor says so.
void check_cancelled(const Monitor& monitor);

}  // namespace treadle
