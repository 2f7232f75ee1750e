#pragma once

#include <set>
#include <string>

#include "formats/hub_cache.h"

namespace treadle {

// Runs the `hf` program to bring into the cache those of `files` that the model has; the others
// are no error. Files that arrived in an earlier, interrupted run are kept. Throws NotFoundError
// for an unknown model or revision, CancelledError after Ctrl-C or as a LoadWatch says, and
// otherwise DownloadError.
void download_files(const HubModel& model, const std::set<std::string>& files);

}  // namespace treadle
