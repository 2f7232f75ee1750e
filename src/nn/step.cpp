#include "nn/step.h"

namespace treadle {

void Step::add_sequence(int64_t length) {
  lengths.push_back(length);
  for (int32_t position = 0; position < length; ++position) positions.push_back(position);
}

void Step::add_continuation(std::span<const int32_t> ids, KvCache& cache, const KvCache* source) {
  const int64_t count = std::ssize(ids);
  const int64_t first_position = cache.length();
  if (state_size > 0) {
    states.push_back({rows(), count, cache.advance(count, state_size, cache_memory)});
  } else {
    cache.grow(count, layout, cache_memory);
    if (cache.planned_length() > cache.length()) {
      planned_lengths[history.size()] = cache.planned_length();
    }
    history.push_back(cache.span(rows(), count, first_position));
  }
  if (source != nullptr) {
    const KvSpan span = source->span(rows(), count, 0);
    // The beams of one source form one span, so that its keys are read once.
    if (!memory.empty() && memory.back().pages == span.pages) {
      memory.back().rows += count;
    } else {
      memory.push_back(span);
    }
  }
  tokens.insert(tokens.end(), ids.begin(), ids.end());
  for (int64_t position = first_position; position < cache.length(); ++position) {
    positions.push_back(static_cast<int32_t>(position));
  }
}

}  // namespace treadle
