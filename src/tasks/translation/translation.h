#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tasks/stop_strings.h"
#include "tasks/translation/source_encoder.h"
#include "tasks/translation/unknown_tokens.h"

namespace treadle {

struct TranslationModel : Runtime {
  TranslationModel(const std::string& name, const ModelOptions& options);

  int32_t start;
  bool multilingual;  // a Marian with several target languages
};

// One call's options, checked and made ready for any number of texts.
class Translation {
 public:
  // All three must outlive it.
  Translation(TranslationModel& model, const DecodingOptions& decoding,
              const TranslationOptions& options);

  // `first` is the number of the call's texts before these.
  std::vector<Result> translate(const std::vector<std::string>& texts, size_t first,
                                const Monitor& monitor) const;
  // Throws an ArgumentError unless there are no target prefixes, or one for each.
  void check_count(size_t texts) const;

 private:
  struct Part;

  std::vector<Part> parts_of(const std::vector<std::string>& texts, size_t first) const;
  std::vector<int32_t> prefix_for(size_t input) const;
  Request request_for(const Part& part) const;
  Result result_for(const Part& part, Outcome outcome) const;
  void warn_if_untagged(const std::vector<std::string>& texts, size_t first) const;

  TranslationModel& model_;
  const DecodingOptions& decoding_;
  const TranslationOptions& options_;
  StopStrings stop_;
  SourceEncoder encoder_;
  Request common_;
  std::optional<UnknownReplacer> replacer_;
};

// `first` is as above.
std::vector<Score> score_translations(TranslationModel& model,
                                      const std::vector<std::string>& sources,
                                      const std::vector<std::string>& targets, size_t first,
                                      const TranslationOptions& options, const Monitor& monitor);

}  // namespace treadle
