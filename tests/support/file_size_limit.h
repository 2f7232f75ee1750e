#pragma once

#include <sys/resource.h>

#include <csignal>

namespace treadle::testing {

// Stands in for a full disk: while it lives, a write past `bytes` of any file fails. That includes
// a test's own report, if it goes to a file.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &earlier_limit_);
    const rlimit tight{bytes, earlier_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &earlier_limit_);
    std::signal(SIGXFSZ, earlier_handler_);
  }

 private:
  rlimit earlier_limit_{};
  void (*earlier_handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

}  // namespace treadle::testing
