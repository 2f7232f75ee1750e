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
  write_file(path, [&](Append append) { append(bytes); });
}

void write_file(const fs::path& path, FunctionRef<void(Append)> produce) {
  const auto fill = [&](const Descriptor& file) {
    produce([&](std::string_view bytes) {
      if (!write_all(file, bytes)) fail_on_file(path, "write", errno);
    });
  };
  struct stat existing{};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    const Descriptor device(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!device.is_open()) fail_on_file(path, "write", errno);
    return fill(device);
  }

  std::error_code unresolved;
  fs::path target = fs::canonical(path, unresolved);
  if (unresolved) target = path;
  const fs::path temporary = target.parent_path() / temporary_name();
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.is_open()) fail_on_file(path, "write", errno);
  if (exists) fchmod(file.number(), existing.st_mode & 0777);
  try {
    fill(file);
    if (fsync(file.number()) != 0 || rename(temporary.c_str(), target.c_str()) != 0) {
      fail_on_file(path, "write", errno);
    }
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace treadle::platform
