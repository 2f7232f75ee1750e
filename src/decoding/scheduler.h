#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "decoding/request.h"
#include "treadle/options.h"

namespace treadle {

// Throws a RecordingError inside `compile` or a Lazy scope. Loading and running a model read values
// all along, and a step may be run for other threads too.
void refuse_recording();

// What a model's caches may take: on a GPU, half of what its tensors leave free now.
int64_t cache_budget(Device device);

class RequestQueue;
struct Submission;

// A caller's hold on a submitted request, which must not outlive the scheduler. Destroying it
// cancels the request and frees its cache. For one thread at a time.
class Ticket {
 public:
  Ticket(RequestQueue& queue, std::shared_ptr<Submission> entry)
      : queue_(&queue), entry_(std::move(entry)) {}
  Ticket(Ticket&&) noexcept = default;
  Ticket& operator=(Ticket&& other) noexcept;
  ~Ticket();

  // The request ends at the next step, with the reason `cancelled` and what it has so far.
  void cancel() const;
  bool done() const;
  // The output's tokens from index `first` on that are certain so far.
  std::vector<int32_t> tokens_from(size_t first) const;
  // Calls the request's `on_token`, with no lock held, for the tokens that it hasn't heard of, and
  // lets the request go on. A caller of `run_until` does this in `ready`, and once more when done.
  // The events have `input` as their input. If the callback throws, the request is cancelled.
  void deliver_tokens(size_t input = 0);
  // Once done. Throws what made the request fail.
  Outcome take_outcome();

 private:
  void require_same_process() const;

  RequestQueue* queue_;
  std::shared_ptr<Submission> entry_;
};

// Runs requests in one continuous batch, which they join and leave between steps. It has no thread
// of its own: one of the callers that wait runs each step, for all of them. Thread-safe, and usable
// in a forked child, where only the tickets from before the fork fail.
class Scheduler {
 public:
  // `model` must outlive the scheduler. A request waits unless `max_cache_bytes` has room for it
  // and those that run to grow by 512 tokens; one is always let in. If they outgrow it, the
  // newest give up their caches and wait again. Kept prefixes take up to a quarter as much again.
  Scheduler(const Model& model, int threads, int64_t max_cache_bytes);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  int64_t max_cache_bytes() const { return max_cache_bytes_; }

  // Throws an ArgumentError if the model can't take the request.
  Ticket submit(Request request);

  // Runs steps until `ready()`, which must come true by the time the caller's tickets are done.
  // Returns false if the monitor cancels first. Neither is called with a lock held.
  bool run_until(FunctionRef<bool()> ready, const Monitor& monitor);

  // Submits the requests and waits for them all, delivering their tokens. Progress counts finished
  // requests.
  std::vector<Outcome> run(std::vector<Request> requests, const Monitor& monitor);

 private:
  RequestQueue& queue();

  const Model& model_;
  int threads_;
  int64_t max_cache_bytes_;
  std::atomic<RequestQueue*> queue_;
};

}  // namespace treadle
