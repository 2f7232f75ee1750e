#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tasks/generation/language_model.h"
#include "tasks/stop_strings.h"

namespace treadle {

// One call's options, checked and made ready for any number of prompts. An `index` is a prompt's
// place among those.
class Generation {
 public:
  Generation(std::shared_ptr<LanguageModel> model, DecodingOptions decoding);

  LanguageModel& model() const { return *model_; }
  const DecodingOptions& decoding() const { return decoding_; }
  const StopStrings& stop() const { return stop_; }

  // After the static prompt.
  std::vector<int32_t> encode(const std::string& prompt, size_t index) const;

  // These warn of a prompt that leaves no room, and of an output that was cut short.
  Request request_for(std::vector<int32_t> prompt, size_t index) const;
  Result result_for(Outcome outcome, std::span<const int32_t> prompt, size_t index) const;

 private:
  std::shared_ptr<LanguageModel> model_;
  DecodingOptions decoding_;
  const Model* adapted_;
  SearchOptions search_;
  StopStrings stop_;
  std::vector<int32_t> static_prompt_;
};

}  // namespace treadle
