#include "core/log.h"

#include <mutex>

#include "core/platform/fork.h"

namespace treadle {
namespace {

struct LogState {
  std::mutex mutex;
  LogHandler handler;

  LogState() { platform::hold_across_fork(mutex); }
};

// Never destroyed: a handler may belong to an interpreter that is gone by then.
LogState& state() {
  static auto* const instance = new LogState;
  return *instance;
}

}  // namespace

LogHandler set_log_handler(LogHandler handler) {
  const std::lock_guard lock(state().mutex);
  return std::exchange(state().handler, std::move(handler));
}

void log_message(LogLevel level, std::string_view message) {
  std::unique_lock lock(state().mutex);
  const LogHandler handler = state().handler;
  lock.unlock();
  if (handler) handler(level, message);
}

}  // namespace treadle
