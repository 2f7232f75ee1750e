#include "workers.h"

namespace treadle::server {

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

Workers::Load Workers::load() {
  const std::lock_guard lock(mutex_);
  std::erase_if(queue_, [](const Task& task) { return task.give_up(); });
  return {active_, std::ssize(queue_)};
}

bool Workers::has_room() {
  const auto [active, queued] = load();
  return active + queued < most_active_ + most_queued_;
}

void Workers::add(Task task) {
  const std::lock_guard lock(mutex_);
  if (std::ssize(threads_) < std::min(active_ + std::ssize(queue_) + 1, most_active_)) {
    threads_.emplace_back(&Workers::work, this);
  }
  queue_.push_back(std::move(task));
  changed_.notify_one();
}

void Workers::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Task task = std::move(queue_.front());
    queue_.pop_front();
    ++active_;
    lock.unlock();
    if (!task.give_up()) task.run();
    task = {};
    lock.lock();
    --active_;
  }
}

}  // namespace treadle::server
