#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "treadle/log.h"

// The library's warnings concern one request, so they go to its client and not to the log.
namespace treadle::server {

// Gathers this thread's warnings while it lives: the first few, and each once.
class Warnings {
 public:
  Warnings();
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings();

  void add(std::string_view message);
  const std::vector<std::string>& all() const { return messages_; }

 private:
  std::vector<std::string> messages_;
};

// The log handler while it lives. What no Warnings gather goes to the one before, a call at a time.
class WarningRouter {
 public:
  WarningRouter();
  WarningRouter(const WarningRouter&) = delete;
  WarningRouter& operator=(const WarningRouter&) = delete;
  ~WarningRouter();

 private:
  std::mutex mutex_;
  LogHandler previous_;
};

}  // namespace treadle::server
