#include "core/platform/input_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/platform/files.h"

namespace treadle::platform {
namespace {

bool wait_for_input(int descriptor, int timeout_milliseconds) {
  pollfd request{.fd = descriptor, .events = POLLIN};
  return poll(&request, 1, timeout_milliseconds) > 0;
}

}  // namespace

InputStream::InputStream(const std::filesystem::path& path)
    : name_(path == "-" ? "standard input" : path.string()),
      descriptor_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!descriptor_.is_open()) fail_on_file(name_, "open", errno);
  if (struct stat status{}; fstat(descriptor_.number(), &status) == 0 && S_ISDIR(status.st_mode)) {
    fail_on_file(name_, "read", EISDIR);
  }
}

size_t InputStream::read(std::span<std::byte> buffer) {
  while (true) {
    const ssize_t count = ::read(descriptor_.number(), buffer.data(), buffer.size());
    if (count >= 0) return count;
    if (errno == EAGAIN) {  // the parent process left the descriptor non-blocking
      wait_for_input(descriptor_.number(), -1);
    } else if (errno != EINTR) {
      fail_on_file(name_, "read", errno);
    }
  }
}

int64_t InputStream::append_to(std::string& bytes) {
  std::array<char, 1 << 15> buffer{};
  const size_t count = read(std::as_writable_bytes(std::span(buffer)));
  bytes.append(buffer.data(), count);
  return count;
}

bool InputStream::ready() const {
  return wait_for_input(descriptor_.number(), 0);
}

std::optional<int64_t> InputStream::size() const {
  struct stat status{};
  if (fstat(descriptor_.number(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

}  // namespace treadle::platform
