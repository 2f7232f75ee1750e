#include "warnings.h"

#include <algorithm>

namespace treadle::server {
namespace {

constexpr size_t most_warnings = 16;

thread_local Warnings* gatherer = nullptr;

}  // namespace

Warnings::Warnings() {
  gatherer = this;
}

Warnings::~Warnings() {
  gatherer = nullptr;
}

void Warnings::add(std::string_view message) {
  if (messages_.size() < most_warnings && std::ranges::count(messages_, message) == 0) {
    messages_.emplace_back(message);
  }
}

WarningRouter::WarningRouter()
    : previous_(set_log_handler([this](LogLevel level, std::string_view message) {
        if (gatherer != nullptr && level == LogLevel::warning) return gatherer->add(message);
        const std::lock_guard lock(mutex_);
        if (previous_) previous_(level, message);
      })) {}

WarningRouter::~WarningRouter() {
  set_log_handler(std::move(previous_));
}

}  // namespace treadle::server
