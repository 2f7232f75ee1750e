#include "core/platform/standard_streams.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

namespace treadle::platform {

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
    } else if (errno == EAGAIN) {  // the parent process left the stream non-blocking
      pollfd request{.fd = static_cast<int>(stream), .events = POLLOUT};
      poll(&request, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace treadle::platform
