#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "formats/json.h"

namespace treadle {

// A model on the Hugging Face hub.
struct HubModel {
  std::string name;  // `model` or `owner/model`
  std::string revision = "main";

  // Reads `name` or `name@revision`. Empty if the hub allows no such name.
  static std::optional<HubModel> parse(const std::string& text);
};

// The cache that all of the hub's clients share, wherever their variables put it.
std::filesystem::path hub_cache_folder();

// What the cache holds of one revision of a model, which may be nothing. The layout is
//   models--OWNER--NAME/refs/REVISION      the commit that a branch or tag stood for
//   models--OWNER--NAME/snapshots/COMMIT/  links to the files that have arrived whole
//   models--OWNER--NAME/trees/COMMIT.json  a listing of the commit's files, from newer clients
class Snapshot {
 public:
  explicit Snapshot(const HubModel& model);

  const std::filesystem::path& folder() const { return folder_; }
  bool has(const std::string& file) const;

  // What the listing says of the hub. With no listing, `lists` is false and `may_exist` is true.
  bool lists(const std::string& file) const;
  bool may_exist(const std::string& file) const;
  // 0 if it is unknown.
  int64_t listed_bytes(const std::string& file) const;

 private:
  std::filesystem::path folder_;  // empty if the revision is unknown
  Json listing_;
};

}  // namespace treadle
