#include "core/platform/standard_streams.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "core/platform/writing.h"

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
  return write_all(static_cast<int>(stream), bytes);
}

}  // namespace treadle::platform
