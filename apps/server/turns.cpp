#include "turns.h"

#include <chrono>

namespace treadle::server {

Turns::Place::~Place() {
  const std::lock_guard lock(turns_.mutex_);
  std::erase(turns_.line_, this);
  turns_.moved_.notify_all();
}

bool Turns::Place::wait(const Reply& reply) {
  constexpr auto poll_interval = std::chrono::milliseconds(50);
  std::unique_lock lock(turns_.mutex_);
  std::erase(turns_.line_, this);
  turns_.line_.push_back(this);
  turns_.moved_.notify_all();
  while (turns_.line_.front() != this && !reply.client_left()) {
    turns_.moved_.wait_for(lock, poll_interval);
  }
  return !reply.client_left();
}

}  // namespace treadle::server
