#include "core/platform/writing.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <random>

namespace treadle::platform {

int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {  // the parent process left the descriptor non-blocking
      pollfd request{.fd = descriptor, .events = POLLOUT};
      poll(&request, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

std::string temporary_name() {
  return fmt::format("{}{}-{:x}", temporary_prefix, getpid(), std::random_device()());
}

}  // namespace treadle::platform
