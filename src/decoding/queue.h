#pragma once

// The scheduler's inside: what a ticket shares with the steps, and which requests each step runs.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "core/platform/fork.h"
#include "decoding/batch.h"

namespace treadle {

// A request, from its submission until its ticket is gone.
struct Submission {
  // These two are for the holder of the queue's lock, while no step runs the job.

  // Shows the ticket how far the job is, and frees the job if it is done.
  void publish(PrefixCache& prefixes);
  // Does what the ticket has asked for since the last step, which may end the job.
  void obey(PrefixCache& prefixes);

  std::unique_ptr<Job> job;  // null once done
  std::function<bool(const TokenEvent&)> on_token;
  bool paused = false;  // for the step under way

  std::atomic<bool> cancelled = false;
  std::atomic<bool> done = false;  // once set, `outcome` and `error` are the ticket's
  Outcome outcome;
  std::exception_ptr error;

  std::mutex mutex;  // guards the rest
  std::vector<int32_t> tokens;
  std::vector<NewToken> news;
  bool awaits_callback = false;
  std::vector<int> stopped;  // hypotheses that the callback has ended

 private:
  void show_progress();
};

// The requests that wait and those that run. Thread-safe.
class RequestQueue {
 public:
  using Entry = std::shared_ptr<Submission>;

  explicit RequestQueue(int64_t max_cache_bytes) : max_cache_bytes_(max_cache_bytes) {}

  // Whether it is from before a fork. It may then be locked, or in mid-step, for ever.
  bool inherited() const { return generation_ != platform::fork_generation(); }

  void add(Entry entry);
  // Ends a cancelled request and frees its cache: now, or if a step has it, when that step ends.
  void withdraw(const Entry& entry);
  // Runs one step, or waits a while for the thread that is running one.
  void advance(const Model& model, int threads);

 private:
  void retire(std::vector<Entry>& ended);
  void make_room();
  void admit(BatchLimits limits);
  std::vector<Job*> jobs_to_step() const;

  const uint64_t generation_ = platform::fork_generation();
  const int64_t max_cache_bytes_;
  PrefixCache prefixes_{max_cache_bytes_ / 4};
  std::mutex mutex_;
  std::condition_variable stepped_;
  bool stepping_ = false;
  std::deque<Entry> waiting_;
  std::deque<Entry> running_;
};

}  // namespace treadle
