#include "core/platform/staged_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "core/errors.h"
#include "core/platform/descriptor.h"
#include "core/platform/files.h"
#include "core/platform/writing.h"

namespace treadle::platform {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_as_taken(const fs::path& path) {
  fail<FileError>("{}: exists and is not an empty folder; remove it or name another",
                  path.string());
}

std::vector<fs::path> names_in(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) fail_on_file(folder, "read", error.value());
  return names;
}

}  // namespace

void StagedFolder::check_vacant(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored))) return;
  if (!fs::is_directory(path, ignored)) fail_as_taken(path);
  const std::vector<fs::path> names = names_in(path);
  // The folder looks empty then.
  if (names.size() == 1 && names.front().native().starts_with(temporary_prefix)) {
    fail<FileError>("{}: another run is writing it, or a killed one left {} to remove",
                    path.string(), (path / names.front()).string());
  }
  if (!names.empty()) fail_as_taken(path);
}

StagedFolder::StagedFolder(const fs::path& path) : path_(path) {
  std::error_code error;
  target_ = fs::absolute(path, error);
  if (!error) target_ = fs::weakly_canonical(target_, error);
  if (error) fail_on_file(path, "create", error.value());
  if (!target_.has_filename()) target_ = target_.parent_path();
  check_vacant(target_);
  fs::path parent = target_;
  while (!fs::exists(parent, error) && parent.has_relative_path()) parent = parent.parent_path();
  staging_ = parent / temporary_name();
  if (!fs::create_directory(staging_, error)) {
    fail_on_file(path, "create", error ? error.value() : EEXIST);
  }
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void StagedFolder::write(const fs::path& name, FunctionRef<void(Append)> fill) const {
  const fs::path path = staging_ / name;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail_on_file(path_ / name, "write", error.value());
  const auto check = [&](int reason) {
    if (reason != 0) fail_on_file(path_ / name, "write", reason);
  };
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.is_open()) check(errno);
  fill([&](std::string_view bytes) { check(write_all(file.number(), bytes)); });
  if (fsync(file.number()) != 0) check(errno);
}

void StagedFolder::commit(const fs::path& last) const {
  if (staging_.parent_path() == target_) return move_entries(last);
  std::error_code error;
  fs::create_directories(target_.parent_path(), error);
  if (!error) fs::rename(staging_, target_, error);
  if (!error) return;
  // The staging folder is in the nearest one that existed, and only empty folders are removed.
  std::error_code ignored;
  for (fs::path made = target_.parent_path(); made != staging_.parent_path();
       made = made.parent_path()) {
    if (fs::is_directory(fs::symlink_status(made, ignored))) fs::remove(made, ignored);
  }
  fail_on_file(path_, "create", error.value());
}

void StagedFolder::move_entries(const fs::path& last) const {
  if (names_in(target_).size() != 1) fail_as_taken(path_);
  std::vector<fs::path> names = names_in(staging_);
  std::ranges::partition(names, [&](const fs::path& name) { return name != last; });
  for (auto name = names.begin(); name != names.end(); ++name) {
    std::error_code error;
    fs::rename(staging_ / *name, target_ / *name, error);
    if (!error) continue;
    const int reason = error.value();
    for (auto moved = names.begin(); moved != name; ++moved) {
      fs::remove_all(target_ / *moved, error);
    }
    fail_on_file(path_ / *name, "write", reason);
  }
}

}  // namespace treadle::platform
