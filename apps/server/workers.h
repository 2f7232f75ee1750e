#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace treadle::server {

// A thread for each request under way, and a bounded queue for the rest. The threads mostly sleep:
// one at a time runs a model's step for all.
class Workers {
 public:
  struct Task {
    std::function<void()> run;  // must not throw
    // While it waits. If it returns true the task is dropped.
    std::function<bool()> give_up;
  };

  Workers(int most_active, int most_queued)
      : most_active_(most_active), most_queued_(most_queued) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  // Waits for every task.
  ~Workers();

  // These two are for one thread.
  bool has_room();
  void add(Task task);

  struct Load {
    int64_t active = 0;
    int64_t queued = 0;
  };
  Load load();

 private:
  void work();

  int64_t most_active_;
  int64_t most_queued_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> queue_;
  int64_t active_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace treadle::server
