#pragma once

#include "formats/ctranslate2/model_file.h"

namespace treadle::ctranslate2 {

// Gives the spec and the variables of an old revision the names that the newest one has for them.
void update_names(ModelFile& file);

}  // namespace treadle::ctranslate2
