#include "core/platform/standard_streams.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

#include "core/platform/files.h"

namespace treadle::platform {
namespace {

// After a failed read or write, whether to try again. A parent process may have left the stream
// non-blocking, and then this waits until it is ready.
bool should_retry(Stream stream) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd request{.fd = static_cast<int>(stream)};
  request.events = stream == Stream::input ? POLLIN : POLLOUT;
  poll(&request, 1, -1);
  return true;
}

}  // namespace

bool is_terminal(Stream stream) {
  return isatty(static_cast<int>(stream)) != 0;
}

int terminal_columns(Stream stream) {
  winsize size{};
  const bool is_known = ioctl(static_cast<int>(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return is_known ? size.ws_col : 80;
}

int write_all(Stream stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(static_cast<int>(stream), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (!should_retry(stream)) {
      return errno;
    }
  }
  return 0;
}

size_t read_standard_input(std::span<std::byte> buffer) {
  for (;;) {
    const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count >= 0) return count;
    if (!should_retry(Stream::input)) fail_on_file("standard input", "read", errno);
  }
}

}  // namespace treadle::platform
