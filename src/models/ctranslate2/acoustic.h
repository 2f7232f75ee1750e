#pragma once

// Wav2Vec2Spec and Wav2Vec2BertSpec.

#include "models/ctranslate2/weight_reader.h"

namespace treadle::ctranslate2 {

// Sets the sizes.
void describe_acoustic(const StoredModel& stored, ModelSpec& spec);
void load_acoustic(WeightReader& reader, Model& model);

}  // namespace treadle::ctranslate2
