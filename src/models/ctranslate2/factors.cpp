// Runs the encoder of a LoadedModel on sources with several factors.

#include <algorithm>

#include "core/errors.h"
#include "core/profile/events.h"
#include "models/ctranslate2/loading.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"

namespace treadle::ctranslate2 {
namespace {

// One factor's ids, of all the sources in a row.
std::vector<int32_t> joined(std::span<const Factors> sources, size_t factor, int64_t table_rows) {
  std::vector<int32_t> ids;
  for (const Factors& source : sources) {
    ids.insert(ids.end(), source[factor].begin(), source[factor].end());
  }
  for (const int32_t id : ids) {
    if (id >= 0 && id < table_rows) continue;
    fail<ArgumentError>("the source holds {} as factor {}, whose ids are 0 to {}", id, factor + 1,
                        table_rows - 1);
  }
  return ids;
}

Step step_for(const LoadedModel& loaded, std::span<const Factors> sources) {
  const ModelSpec& spec = loaded.model.spec;
  const size_t factors = loaded.factor_tables.size();
  Step step{.layout = {.dtype = loaded.model.encoder_page_dtype}};
  for (const Factors& source : sources) {
    if (source.size() != factors) {
      fail<ArgumentError>("a source has {} factors, but the model takes {}", source.size(),
                          factors);
    }
    const int64_t length = std::ssize(source.front());
    const auto is_as_long = [&](const auto& ids) { return std::ssize(ids) == length; };
    if (length == 0 || !std::ranges::all_of(source, is_as_long)) {
      fail<ArgumentError>("a source needs tokens, and each of them every factor");
    }
    if (!spec.relative_positions && length > spec.max_positions) {
      fail<ArgumentError>("a source has {} tokens, but the model takes at most {}", length,
                          spec.max_positions);
    }
    step.add_sequence(length);
  }
  return step;
}

Tensor embed_factors(const LoadedModel& loaded, std::span<const Factors> sources) {
  Tensors parts;
  for (const PackedWeight& table : loaded.factor_tables) {
    const std::vector<int32_t> ids = joined(sources, parts.size(), table.outputs);
    parts.push_back(
        embedding(table, Tensor::of(ids, {std::ssize(ids)}), loaded.model.encoder.token_scale));
  }
  if (!loaded.adds_factors) return concat(parts, 1);
  Tensor sum = parts.front();
  for (size_t index = 1; index < parts.size(); ++index) sum = add(sum, parts[index]);
  return sum;
}

}  // namespace

std::vector<Memory> LoadedModel::remember(std::span<const Factors> sources) const {
  const profile::Stage stage("encode");
  const auto scope = model.use_stream();
  const Step step = step_for(*this, sources);
  return model.memories_of(model.encoder(embed_factors(*this, sources), step), step.lengths);
}

}  // namespace treadle::ctranslate2
