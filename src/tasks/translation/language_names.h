#pragma once

#include <string>
#include <string_view>

namespace treadle {

struct Language {
  std::string_view code;       // ISO 639-1
  std::string_view long_code;  // ISO 639-3
  std::string_view name;
  std::string_view usual_form = long_code;  // where OPUS-MT names one variety or script
  std::string_view nllb_form = usual_form;  // where NLLB names another
};

// By either code or by name, in any case, or null. A region, as in "pt-BR", is ignored.
const Language* find_language(const std::string& text);

}  // namespace treadle
