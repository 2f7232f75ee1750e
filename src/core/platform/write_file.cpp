#include "core/platform/write_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "core/platform/descriptor.h"
#include "core/platform/files.h"
#include "core/platform/writing.h"

namespace treadle::platform {
namespace {

namespace fs = std::filesystem;

// Where a chain of symbolic links ends, which need not exist yet.
fs::path link_target(const fs::path& path) {
  constexpr int most_links = 40;
  fs::path target = path;
  for (int links = 0; links <= most_links; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(target, not_a_link);
    if (not_a_link) return target;
    target = target.parent_path() / next;
  }
  fail_on_file(path, "write", ELOOP);
}

// The only path by which a file with no name can be given one.
std::string path_of(const Descriptor& file) {
  return "/proc/self/fd/" + std::to_string(file.number());
}

// None if the system can't make such a file, or couldn't name it later.
Descriptor open_nameless([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  Descriptor file(open((folder / ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (file.is_open() && access(path_of(file).c_str(), F_OK) == 0) return file;
#endif
  return Descriptor();
}

// A file that will replace `target`, or else vanish.
class Replacement {
 public:
  explicit Replacement(fs::path target)
      : target_(std::move(target)),
        temporary_(target_.parent_path() / temporary_name()),
        file_(open_nameless(target_.parent_path())) {
    if (file_.is_open()) return;
    file_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    is_named_ = file_.is_open();
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (is_named_) unlink(temporary_.c_str());
  }

  // The reason why it isn't open, or why `commit` returned false, is in errno.
  const Descriptor& file() const { return file_; }

  bool commit() {
    if (fsync(file_.number()) != 0) return false;
    // A link can't replace a file, so it takes the temporary name first.
    is_named_ = is_named_ || linkat(AT_FDCWD, path_of(file_).c_str(), AT_FDCWD, temporary_.c_str(),
                                    AT_SYMLINK_FOLLOW) == 0;
    if (!is_named_ || rename(temporary_.c_str(), target_.c_str()) != 0) return false;
    is_named_ = false;
    return true;
  }

 private:
  fs::path target_;
  fs::path temporary_;
  Descriptor file_;
  bool is_named_ = false;
};

}  // namespace

void write_file(const fs::path& path, std::string_view bytes) {
  write_file(path, [&](Append append) { append(bytes); });
}

void write_file(const fs::path& path, FunctionRef<void(Append)> produce) {
  const auto fill = [&](const Descriptor& file) {
    produce([&](std::string_view bytes) {
      if (const int reason = write_all(file.number(), bytes)) fail_on_file(path, "write", reason);
    });
  };
  const fs::path target = link_target(path);
  struct stat existing{};
  const bool exists = stat(path.c_str(), &existing) == 0;
  // /dev/stdout and its like may lead to a file that has no name to be replaced under.
  if (std::error_code absent; exists && !fs::is_regular_file(target, absent)) {
    const Descriptor direct(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!direct.is_open()) fail_on_file(path, "write", errno);
    return fill(direct);
  }

  Replacement replacement(target);
  if (!replacement.file().is_open()) fail_on_file(path, "write", errno);
  if (exists) fchmod(replacement.file().number(), existing.st_mode & 0777);
  fill(replacement.file());
  if (!replacement.commit()) fail_on_file(path, "write", errno);
}

}  // namespace treadle::platform
