#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/log.h"

namespace treadle::testing {

// Collects the library's notes and warnings, and puts the earlier handler back when it is
// destroyed.
class CapturedLog {
 public:
  CapturedLog() = default;
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog() { set_log_handler(earlier_); }

  std::vector<std::string> messages;

 private:
  LogHandler earlier_ = set_log_handler(
      [this](LogLevel /*level*/, std::string_view message) { messages.emplace_back(message); });
};

}  // namespace treadle::testing
