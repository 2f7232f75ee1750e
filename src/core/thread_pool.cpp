#include "core/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/platform/cores.h"
#include "core/platform/fork.h"

namespace treadle {
namespace {

// Longer than the gap between two ops of a decoding step, so that workers stay awake through it.
constexpr auto spin_time = std::chrono::microseconds(300);

thread_local int current_limit = 0;
thread_local bool inside_loop = false;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Lets threads wait for a condition on atomics: spinning at first, then asleep.
class Signal {
 public:
  void wait(FunctionRef<bool()> ready) {
    if (spin(ready)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, ready);
    --sleepers_;
  }

  void notify() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

 private:
  static bool spin(FunctionRef<bool()> ready) {
    if (ready()) return true;
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
      for (int turn = 0; turn < 256; ++turn) {
        if (ready()) return true;
        relax();
      }
      std::this_thread::yield();  // the awaited thread may need this core
    } while (std::chrono::steady_clock::now() < deadline);
    return false;
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<int> sleepers_ = 0;
};

// Each thread of a loop starts on its own consecutive share of the indices, which keeps its memory
// reads sequential, and then helps with the others' shares. The caller never waits for a worker
// that hasn't joined, so a loop goes on when workers are asleep or have lost their cores.
class Pool {
 public:
  // A forked child has none of its parent's threads, so it abandons that pool for a new one.
  static Pool& instance() {
    static std::atomic<Pool*> current = nullptr;
    Pool* pool = current;
    while (pool == nullptr || pool->generation_ != platform::fork_generation()) {
      auto fresh = std::make_unique<Pool>();
      if (current.compare_exchange_strong(pool, fresh.get())) pool = fresh.release();
    }
    return *pool;
  }

  bool try_run(int64_t count, int threads, FunctionRef<void(int64_t)> task) {
    const std::unique_lock owner(owner_, std::try_to_lock);
    if (!owner) return false;
    grow(threads - 1);
    task_ = &task;
    threads_ = threads;
    for (int thread = 0; thread < threads; ++thread) {
      shares_[thread].next.store(count * thread / threads, std::memory_order_relaxed);
      shares_[thread].end = count * (thread + 1) / threads;
    }
    ++epoch_;
    opened_.notify();
    work(0);
    ++epoch_;
    drained_.wait([&] { return joined_ == 0; });
    if (failed_) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void grow(int workers) {
    try {
      for (; workers_ < workers; ++workers_) std::thread(&Pool::serve, this, workers_ + 1).detach();
    } catch (const std::system_error&) {
      return;  // the threads that exist take over the missing ones' shares
    }
  }

  void serve(int thread) {
    for (uint64_t seen = 0;;) {
      uint64_t epoch = 0;
      opened_.wait([&] {
        epoch = epoch_;
        return epoch % 2 == 1 && epoch != seen && thread < threads_;
      });
      seen = epoch;
      ++joined_;
      if (epoch_ == epoch) work(thread);
      --joined_;
      drained_.notify();
    }
  }

  void work(int thread) {
    inside_loop = true;
    const int threads = threads_;
    try {
      for (int offset = 0; offset < threads; ++offset) {
        Share& share = shares_[(thread + offset) % threads];
        while (share.next.load(std::memory_order_relaxed) < share.end && !failed_) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index < share.end) (*task_)(index);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    inside_loop = false;
  }

  std::array<Share, max_threads> shares_;
  alignas(64) std::atomic<uint64_t> epoch_ = 0;  // odd while a loop is open to workers
  std::atomic<int> threads_ = 0;
  std::atomic<bool> failed_ = false;
  const FunctionRef<void(int64_t)>* task_ = nullptr;
  alignas(64) std::atomic<int> joined_ = 0;
  alignas(64) std::mutex owner_;
  const uint64_t generation_ = platform::fork_generation();
  int workers_ = 0;
  std::exception_ptr failure_;
  Signal opened_;
  Signal drained_;
};

}  // namespace

ThreadLimit::ThreadLimit(int threads) : previous_(current_limit) {
  if (threads < 0 || threads > max_threads) {
    fail<ArgumentError>("threads must be between 0 and {}, not {}", max_threads, threads);
  }
  current_limit = threads;
}

ThreadLimit::~ThreadLimit() {
  current_limit = previous_;
}

int thread_count() {
  return current_limit > 0 ? current_limit : std::min(platform::usable_cores(), max_threads);
}

void parallel_for(int64_t count, FunctionRef<void(int64_t)> task) {
  const auto threads = static_cast<int>(std::min<int64_t>(thread_count(), count));
  if (threads > 1 && !inside_loop && Pool::instance().try_run(count, threads, task)) return;
  for (int64_t index = 0; index < count; ++index) task(index);
}

void parallel_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> task) {
  grain = std::max<int64_t>(grain, 1);
  parallel_for(divide_up(count, grain),
               [&](int64_t index) { task(index * grain, std::min(count, (index + 1) * grain)); });
}

}  // namespace treadle
