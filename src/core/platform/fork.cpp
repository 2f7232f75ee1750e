#include "core/platform/fork.h"

#include <pthread.h>

#include <atomic>
#include <vector>

namespace treadle::platform {
namespace {

struct ForkState {
  std::atomic<uint64_t> generation = 0;
  std::mutex list_mutex;
  std::vector<std::mutex*> held;
};

ForkState& state();

void lock_all() {
  state().list_mutex.lock();
  for (std::mutex* mutex : state().held) mutex->lock();
}

void unlock_all() {
  for (std::mutex* mutex : state().held) mutex->unlock();
  state().list_mutex.unlock();
}

ForkState& state() {
  static ForkState* const instance = [] {
    auto* created = new ForkState;
    pthread_atfork(lock_all, unlock_all, [] {
      ++state().generation;
      unlock_all();
    });
    return created;
  }();
  return *instance;
}

}  // namespace

uint64_t fork_generation() {
  return state().generation.load(std::memory_order_relaxed);
}

void hold_across_fork(std::mutex& mutex) {
  const std::lock_guard lock(state().list_mutex);
  state().held.push_back(&mutex);
}

}  // namespace treadle::platform
