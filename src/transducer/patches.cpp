#include "transducer/patches.h"

#include <algorithm>

namespace treadle::transducer {
namespace {

// From the frame's first wanted cell to its last.
Patch wanted_part(const Lattices& lattices, const bool* wanted, int64_t utterance, int64_t frame) {
  const Utterance& own = lattices.utterances[utterance];
  int64_t begin = 0;
  int64_t end = own.labels + 1;
  if (wanted != nullptr) {
    const bool* row = wanted + lattices.index_of(own, frame, 0);
    while (begin < end && !row[begin]) ++begin;
    while (begin < end && !row[end - 1]) --end;
  }
  return {utterance, frame, 1, begin, end - begin};
}

// Grows a patch by the next frame's part, unless it would get too large.
bool extend(Patch& patch, const Patch& part, int64_t max_cells) {
  if (patch.utterance != part.utterance || patch.first_frame + patch.frames != part.first_frame) {
    return false;
  }
  const int64_t begin = std::min(patch.first_label, part.first_label);
  const int64_t end = std::max(patch.first_label + patch.labels, part.first_label + part.labels);
  if ((patch.frames + 1) * (end - begin) > max_cells) return false;
  patch = {patch.utterance, patch.first_frame, patch.frames + 1, begin, end - begin};
  return true;
}

}  // namespace

std::vector<Patch> patches_of(const Lattices& lattices, const bool* wanted, int64_t max_cells) {
  std::vector<Patch> patches;
  for (int64_t utterance = 0; utterance < lattices.utterance_count; ++utterance) {
    bool may_grow = false;
    for (int64_t frame = 0; frame < lattices.utterances[utterance].frames; ++frame) {
      const Patch part = wanted_part(lattices, wanted, utterance, frame);
      if (part.labels == 0 || (may_grow && extend(patches.back(), part, max_cells))) continue;
      for (int64_t done = 0; done < part.labels; done += max_cells) {
        patches.push_back({utterance, frame, 1, part.first_label + done,
                           std::min(max_cells, part.labels - done)});
      }
      may_grow = part.labels <= max_cells;
    }
  }
  return patches;
}

}  // namespace treadle::transducer
