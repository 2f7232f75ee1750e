#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tasks/runtime.h"
#include "tasks/translation/task_marks.h"
#include "treadle/translator.h"

namespace treadle {

struct Source {
  std::string text;  // with the task's prefix
  std::vector<int32_t> tokens;
};

// Turns texts into sources that fit the model.
class SourceEncoder {
 public:
  SourceEncoder(const Runtime& runtime, const TranslationOptions& options);

  const TaskMarks& marks() const { return marks_; }

  Source whole(std::string_view text) const { return encoded(marks_.prefix(), text); }
  // None for a blank text. `index` names it in a warning. With `keep_whole`, it is split only if it
  // is too long.
  std::vector<Source> parts(std::string_view text, size_t index, bool keep_whole) const;

 private:
  Source encoded(const std::string& prefix, std::string_view text) const;
  void add_fitting(const std::string& prefix, std::string_view text,
                   std::vector<Source>& sources) const;

  const Tokenizer& tokenizer_;
  TaskMarks marks_;
  int64_t capacity_;
  bool always_split_;
  bool translating_;
};

}  // namespace treadle
