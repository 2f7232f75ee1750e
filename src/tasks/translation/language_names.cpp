#include "tasks/translation/language_names.h"

#include <algorithm>

#include "text/unicode.h"

namespace treadle {
namespace {

constexpr Language languages[] = {{"ar", "ara", "Arabic", "ara", "arb_Arab"},
                                  {"bg", "bul", "Bulgarian"},
                                  {"bn", "ben", "Bengali"},
                                  {"ca", "cat", "Catalan"},
                                  {"cs", "ces", "Czech"},
                                  {"da", "dan", "Danish"},
                                  {"de", "deu", "German"},
                                  {"el", "ell", "Greek"},
                                  {"en", "eng", "English"},
                                  {"es", "spa", "Spanish"},
                                  {"et", "est", "Estonian"},
                                  {"fa", "fas", "Persian", "pes"},
                                  {"fi", "fin", "Finnish"},
                                  {"fr", "fra", "French"},
                                  {"gl", "glg", "Galician"},
                                  {"he", "heb", "Hebrew"},
                                  {"hi", "hin", "Hindi"},
                                  {"hr", "hrv", "Croatian"},
                                  {"hu", "hun", "Hungarian"},
                                  {"id", "ind", "Indonesian"},
                                  {"it", "ita", "Italian"},
                                  {"ja", "jpn", "Japanese"},
                                  {"ko", "kor", "Korean"},
                                  {"lt", "lit", "Lithuanian"},
                                  {"lv", "lav", "Latvian", "lav", "lvs"},
                                  {"nl", "nld", "Dutch"},
                                  {"no", "nor", "Norwegian", "nob"},
                                  {"pl", "pol", "Polish"},
                                  {"pt", "por", "Portuguese"},
                                  {"ro", "ron", "Romanian"},
                                  {"ru", "rus", "Russian"},
                                  {"sk", "slk", "Slovak"},
                                  {"sl", "slv", "Slovenian"},
                                  {"sr", "srp", "Serbian", "srp_Cyrl"},
                                  {"sv", "swe", "Swedish"},
                                  {"sw", "swa", "Swahili", "swa", "swh"},
                                  {"ta", "tam", "Tamil"},
                                  {"th", "tha", "Thai"},
                                  {"tr", "tur", "Turkish"},
                                  {"uk", "ukr", "Ukrainian"},
                                  {"ur", "urd", "Urdu"},
                                  {"vi", "vie", "Vietnamese"},
                                  {"zh", "zho", "Chinese", "cmn_Hans", "zho_Hans"}};

}  // namespace

const Language* find_language(const std::string& text) {
  const std::string wanted = to_lower(text.substr(0, text.find_first_of("-_")));
  const auto* found = std::ranges::find_if(languages, [&](const Language& language) {
    return wanted == language.code || wanted == language.long_code ||
           wanted == to_lower(language.name);
  });
  return found == std::end(languages) ? nullptr : found;
}

}  // namespace treadle
