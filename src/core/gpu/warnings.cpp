#include "core/gpu/warnings.h"

#include <utility>
#include <vector>

#include "core/log.h"

namespace treadle::gpu {
namespace {

thread_local std::vector<std::string>* held = nullptr;

}  // namespace

void warn_when_free(std::string message) {
  if (held == nullptr) return log_message(LogLevel::warning, message);
  held->push_back(std::move(message));
}

void hold_warnings(FunctionRef<void()> work) {
  if (held != nullptr) return work();
  std::vector<std::string> messages;
  held = &messages;
  try {
    work();
  } catch (...) {
    held = nullptr;
    throw;
  }
  held = nullptr;
  for (const std::string& message : messages) log_message(LogLevel::warning, message);
}

}  // namespace treadle::gpu
