#include "models/shards.h"

#include "core/errors.h"
#include "ops/ranks.h"

namespace treadle {
namespace {

// Quantized weights have blocks of this many inputs.
constexpr int64_t block = 128;

Range share_of(int64_t total, int64_t rank, int64_t size) {
  const int64_t first = total * rank / size;
  return {first, total * (rank + 1) / size - first};
}

}  // namespace

HeadShare share_of_heads(const AttentionShape& shape, const Ranks* ranks) {
  if (ranks == nullptr) return {{0, shape.heads}, {0, shape.key_heads}};
  const int64_t group = shape.heads / shape.key_heads;
  if (ranks->size() <= shape.key_heads) {
    const Range keys = share_of(shape.key_heads, ranks->rank(), ranks->size());
    return {keys.scaled(group), keys};
  }
  const int64_t sharers = ranks->size() / shape.key_heads;
  if (ranks->size() % shape.key_heads != 0 || sharers > group) {
    fail<ArgumentError>(
        "{} ranks can't share {} heads with {} key heads; use up to {}, or a multiple of that up "
        "to {}",
        ranks->size(), shape.heads, shape.key_heads, shape.key_heads, shape.heads);
  }
  const int64_t key = ranks->rank() / sharers;
  return {share_of(group, ranks->rank() % sharers, sharers).scaled(1, key * group), {key, 1}};
}

Range share_of_units(int64_t inner_width, const Ranks* ranks) {
  if (ranks == nullptr) return {0, inner_width};
  if (inner_width < ranks->size()) {
    fail<ArgumentError>("{} ranks can't share a layer of {} units", ranks->size(), inner_width);
  }
  const bool by_blocks = inner_width % block == 0 && inner_width >= 4 * block * ranks->size();
  const int64_t unit = by_blocks ? block : 1;
  return share_of(inner_width / unit, ranks->rank(), ranks->size()).scaled(unit);
}

}  // namespace treadle
