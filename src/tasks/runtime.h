#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/profile/events.h"
#include "decoding/generation_config.h"
#include "decoding/scheduler.h"
#include "tasks/found_model.h"
#include "tasks/monitors.h"
#include "treadle/options.h"
#include "treadle/tokenizer.h"

namespace treadle {

// Throws if an option other than the device is invalid, or if this thread is recording. Returns the
// compute type, or nothing for auto.
std::optional<WeightType> check_options(const ModelOptions& options);
// Checks them too, so that what can be refused is before the weights are fetched.
Device checked_device(const ModelOptions& options);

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

// Throws an ArgumentError that names the first text that isn't UTF-8.
void check_texts(const std::vector<std::string>& texts);

}  // namespace treadle
