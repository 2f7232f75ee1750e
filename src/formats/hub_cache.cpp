#include "formats/hub_cache.h"

#include <algorithm>
#include <cctype>

#include "core/errors.h"
#include "core/platform/environment.h"
#include "core/platform/files.h"
#include "formats/model_folder.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_name_part_bytes = 96;
constexpr size_t commit_digits = 40;
constexpr int64_t max_reference_bytes = 4096;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_name_part(std::string_view part) {
  const auto is_word = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_');
  };
  const auto is_allowed = [&](char letter) {
    return is_word(letter) || letter == '-' || letter == '.';
  };
  return !part.empty() && part.size() <= max_name_part_bytes && is_word(part.front()) &&
         is_word(part.back()) && std::ranges::all_of(part, is_allowed) &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

bool is_commit(std::string_view text) {
  return text.size() == commit_digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// Empty if the cache doesn't know the revision.
std::string commit_of(const fs::path& repository, const std::string& revision) {
  if (is_commit(revision)) return revision;
  const fs::path reference = repository / "refs" / revision;
  if (!is_file(reference)) return "";
  const std::string commit =
      platform::read_file(reference, max_reference_bytes).substr(0, commit_digits);
  return is_commit(commit) ? commit : "";
}

// The listing is only a help, so one that is damaged or in a later format counts as absent.
Json read_listing(const fs::path& path) {
  try {
    const Json tree = Json::read_if_present(path);
    const bool usable = tree["format_version"].value_or(0) == 1 && tree["files"].is_object();
    return usable ? tree["files"] : Json();
  } catch (const Error&) {
    return {};
  }
}

std::optional<fs::path> folder_from(const char* variable) {
  const std::optional<std::string> value = platform::environment_variable(variable);
  if (!value) return std::nullopt;
  if (*value == "~" || value->starts_with("~/")) return platform::home_folder() += value->substr(1);
  return *value;
}

}  // namespace

std::optional<HubModel> HubModel::parse(const std::string& text) {
  const size_t at = text.find('@');
  HubModel model{.name = text.substr(0, at)};
  if (at != std::string::npos) model.revision = text.substr(at + 1);
  const size_t slash = model.name.find('/');
  const bool valid = is_name_part(model.name.substr(0, slash)) &&
                     (slash == std::string::npos || is_name_part(model.name.substr(slash + 1))) &&
                     is_inner_path(model.revision);
  return valid ? std::optional(model) : std::nullopt;
}

fs::path hub_cache_folder() {
  if (const auto cache = folder_from("HF_HUB_CACHE")) return *cache;
  if (const auto cache = folder_from("HUGGINGFACE_HUB_CACHE")) return *cache;
  if (const auto home = folder_from("HF_HOME")) return *home / "hub";
  return folder_from("XDG_CACHE_HOME").value_or(platform::home_folder() / ".cache") /
         "huggingface" / "hub";
}

Snapshot::Snapshot(const HubModel& model) {
  std::string name = "models--" + model.name;
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  const fs::path repository = hub_cache_folder() / name;
  const std::string commit = commit_of(repository, model.revision);
  if (commit.empty()) return;
  folder_ = repository / "snapshots" / commit;
  listing_ = read_listing(repository / "trees" / (commit + ".json"));
}

bool Snapshot::has(const std::string& file) const {
  return !folder_.empty() && is_file(folder_ / file);
}

bool Snapshot::lists(const std::string& file) const {
  return listing_.contains(file);
}

bool Snapshot::may_exist(const std::string& file) const {
  return listing_.is_null() || lists(file);
}

int64_t Snapshot::listed_bytes(const std::string& file) const {
  return listing_[file]["size"].value_or<int64_t>(0);
}

}  // namespace treadle
