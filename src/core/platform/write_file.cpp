#include "core/platform/write_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "core/platform/files.h"

namespace treadle::platform {

namespace fs = std::filesystem;

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.number(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::string temporary_name() {
  return fmt::format(".treadle-{}-{:x}", getpid(), std::random_device()());
}

void write_file(const fs::path& path, std::string_view bytes) {
  struct stat existing{};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    const Descriptor device(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!device.is_open() || !write_all(device, bytes)) fail_on_file(path, "write", errno);
    return;
  }

  std::error_code unresolved;
  fs::path target = fs::canonical(path, unresolved);
  if (unresolved) target = path;
  const fs::path temporary = target.parent_path() / temporary_name();
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.is_open()) fail_on_file(path, "write", errno);
  if (exists) fchmod(file.number(), existing.st_mode & 0777);
  if (!write_all(file, bytes) || fsync(file.number()) != 0 ||
      rename(temporary.c_str(), target.c_str()) != 0) {
    const int error_number = errno;
    unlink(temporary.c_str());
    fail_on_file(path, "write", error_number);
  }
}

}  // namespace treadle::platform
