#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/hub.h"
#include "formats/hub_cache.h"

namespace treadle {

// Which of a model's files to fetch, as far as those in the cache tell. A shard index or a list of
// modules names further files, so the plan may grow after a download.
struct DownloadPlan {
  // To ask for, if there is a download. The model need not have them all.
  std::set<std::string> wanted;
  // Not cached, and the model can't run without them.
  std::vector<std::string> missing;
  // Not cached, though the hub is known to have them. The model runs, but maybe not as published.
  std::vector<std::string> missing_settings;
};

// `asked` are the files that earlier downloads asked for: with no listing, that is how it shows
// which format the weights aren't in.
DownloadPlan plan_download(const Snapshot& snapshot, ModelFiles needed,
                           const std::set<std::string>& asked);

}  // namespace treadle
