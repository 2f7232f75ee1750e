#include "decoding/scheduler.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <numeric>
#include <utility>

#include "core/errors.h"
#include "core/gpu/queue.h"
#include "core/platform/fork.h"
#include "core/thread_pool.h"
#include "decoding/batch.h"
#include "ops/door.h"

namespace treadle {
namespace {

// The tokens that the cache must have room for in each request, before another is let in.
constexpr int64_t cache_headroom = 512;
// How often a caller that waits for another's step gets to poll its monitor.
constexpr auto poll_interval = std::chrono::milliseconds(50);
// How long a caller rests when all the running requests wait for their callbacks.
constexpr auto callback_interval = std::chrono::milliseconds(1);

}  // namespace

void refuse_recording() {
  if (!is_recording()) return;
  fail<RecordingError>(
      "a model can't be loaded, or run on text or audio, inside compile or a lazy scope; do that "
      "outside, and pass its results in");
}

int64_t cache_budget(Device device) {
  if (device.is_cpu()) return int64_t{4} << 30;
  return (gpu::facts_of(device).memory_bytes - memory_usage(device).in_use) / 2;
}

struct Ticket::Entry {
  std::unique_ptr<Job> job;  // only the thread that runs the step touches it
  const uint64_t generation = platform::fork_generation();
  std::atomic<bool> cancelled = false;
  std::atomic<bool> done = false;  // once set, `outcome` and `error` are the ticket's
  Outcome outcome;
  std::exception_ptr error;
  std::function<bool(const TokenEvent&)> on_token;
  bool paused = false;  // for the step under way

  std::mutex mutex;  // guards the rest
  std::vector<int32_t> tokens;
  std::vector<NewToken> news;
  bool awaits_callback = false;
  std::vector<int> stopped;  // hypotheses that the callback has ended

  // Shows the ticket how far the job is, and frees the job if it is done.
  void publish(PrefixCache& prefixes) {
    job->share_prefixes(prefixes);
    error = job->error();
    if (!error) {
      if (job->done()) outcome = job->outcome();
      const std::span<const int32_t> settled =
          job->done() ? std::span<const int32_t>(outcome.tokens) : job->settled_tokens();
      const std::lock_guard lock(mutex);
      if (settled.size() > tokens.size()) {
        tokens.insert(tokens.end(), settled.begin() + std::ssize(tokens), settled.end());
      }
      for (NewToken& token : job->take_news()) {
        news.push_back(std::move(token));
        awaits_callback = job->request().waits_for_callback;
      }
    }
    if (!job->done()) return;
    job.reset();
    done = true;
  }

  // Does what the ticket has asked for since the last step. Returns whether that ends the job.
  bool obey(PrefixCache& prefixes) {
    if (cancelled) job->cancel();
    if (on_token) {
      const std::lock_guard lock(mutex);
      for (const int hypothesis : std::exchange(stopped, {})) job->cancel(hypothesis);
      paused = awaits_callback;
    }
    if (!job->done()) return false;
    publish(prefixes);
    return true;
  }

  void require_same_process() const {
    if (generation != platform::fork_generation() && !done) {
      fail<UnsupportedError>("a stream can't go on after a fork; start a new one in the child");
    }
  }
};

Ticket& Ticket::operator=(Ticket&& other) noexcept {
  cancel();
  entry_ = std::move(other.entry_);
  return *this;
}

void Ticket::cancel() const {
  if (entry_) entry_->cancelled = true;
}

bool Ticket::done() const {
  entry_->require_same_process();
  return entry_->done;
}

std::vector<int32_t> Ticket::tokens_from(size_t first) const {
  entry_->require_same_process();
  const std::lock_guard lock(entry_->mutex);
  const std::span rest = std::span(entry_->tokens).subspan(first);
  return {rest.begin(), rest.end()};
}

void Ticket::deliver_tokens(size_t input) {
  if (!entry_->on_token) return;
  entry_->require_same_process();
  std::unique_lock lock(entry_->mutex);
  const std::vector<NewToken> news = std::exchange(entry_->news, {});
  if (news.empty()) return;
  lock.unlock();
  std::vector<int> stopped;
  for (const NewToken& token : news) {
    TokenEvent event = token.event;
    event.input = input;
    if (token.observed) {
      event.logits = token.observed->logits;
      event.top_log_probs = token.observed->best;
    }
    if (entry_->on_token(event)) stopped.push_back(event.hypothesis);
  }
  lock.lock();
  entry_->stopped = std::move(stopped);
  entry_->awaits_callback = false;
}

Outcome Ticket::take_outcome() {
  if (entry_->error) std::rethrow_exception(entry_->error);
  return std::move(entry_->outcome);
}

class Scheduler::Queue {
 public:
  using Entry = std::shared_ptr<Ticket::Entry>;

  explicit Queue(int64_t max_cache_bytes) : max_cache_bytes_(max_cache_bytes) {}

  bool inherited() const { return generation_ != platform::fork_generation(); }

  void add(Entry entry) {
    const std::lock_guard lock(mutex_);
    if (entry->job->done()) return entry->publish(prefixes_);
    waiting_.push_back(std::move(entry));
  }

  // Runs one step, or waits a while for the thread that is running one.
  void advance(const Model& model, int threads) {
    std::unique_lock lock(mutex_);
    if (stepping_) {
      stepped_.wait_for(lock, poll_interval);
      return;
    }
    const auto ends = [&](const Entry& entry) { return entry->obey(prefixes_); };
    std::erase_if(waiting_, [&](const Entry& entry) { return entry->cancelled && ends(entry); });
    std::erase_if(running_, ends);
    make_room();
    admit(batch_limits(model.device));
    const std::vector<Job*> jobs = jobs_to_step();
    if (jobs.empty() && !running_.empty()) {
      stepped_.wait_for(lock, callback_interval);
      return;
    }
    stepping_ = true;
    lock.unlock();
    try {
      const ThreadLimit limit(threads);
      run_step(model, jobs);
    } catch (...) {
      for (Job* job : jobs) job->fail_with(std::current_exception());
    }
    lock.lock();
    stepping_ = false;
    stepped_.notify_all();
    for (const Entry& entry : running_) entry->publish(prefixes_);
    std::erase_if(running_, [](const Entry& entry) { return !entry->job; });
  }

 private:
  // The oldest is never preempted, so some request always ends.
  void make_room() {
    int64_t bytes = 0;
    for (const Entry& entry : running_) bytes += entry->job->cache_bytes(0);
    for (auto index = std::ssize(running_) - 1; index > 0 && bytes > max_cache_bytes_; --index) {
      Job& job = *running_[index]->job;
      if (running_[index]->paused || !job.can_be_preempted()) continue;
      bytes -= job.cache_bytes(0);
      job.preempt();
      waiting_.push_front(std::move(running_[index]));
      running_.erase(running_.begin() + index);
    }
  }

  // A paused request takes no place in the batch, so its callback may call the model too.
  void admit(BatchLimits limits) {
    int64_t beams = 0;
    int64_t bytes = 0;
    int64_t unread = 0;
    const auto count = [&](const Entry& entry) {
      Job& job = *entry->job;
      bytes += job.cache_bytes(cache_headroom);
      if (entry->paused) return;
      beams += job.beams();
      unread += job.unread() + std::ssize(job.source());
    };
    for (const Entry& entry : running_) count(entry);
    while (!waiting_.empty() && unread < limits.prompt_rows) {
      const bool is_first = beams == 0;
      waiting_.front()->job->share_prefixes(prefixes_);
      count(waiting_.front());
      if (!is_first && (beams > limits.beams || bytes > max_cache_bytes_)) return;
      running_.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    }
  }

  // Of the jobs with one static prompt, only the first reads it. If preemption couldn't make room,
  // only the oldest goes on.
  std::vector<Job*> jobs_to_step() const {
    std::vector<Job*> jobs;
    int64_t bytes = 0;
    for (const Entry& entry : running_) {
      bytes += entry->job->cache_bytes(0);
      const std::span<const int32_t> unread = entry->job->unread_static_prompt();
      const auto reads_it = [&](const Job* other) {
        return std::ranges::equal(other->unread_static_prompt(), unread);
      };
      if (entry->paused || (!unread.empty() && std::ranges::any_of(jobs, reads_it))) continue;
      jobs.push_back(entry->job.get());
    }
    if (bytes > max_cache_bytes_ && jobs.size() > 1) jobs.resize(1);
    return jobs;
  }

  const uint64_t generation_ = platform::fork_generation();
  const int64_t max_cache_bytes_;
  PrefixCache prefixes_{max_cache_bytes_ / 4};
  std::mutex mutex_;
  std::condition_variable stepped_;
  bool stepping_ = false;
  std::deque<Entry> waiting_;
  std::deque<Entry> running_;
};

Scheduler::Scheduler(const Model& model, int threads, int64_t max_cache_bytes)
    : model_(model),
      threads_(threads),
      max_cache_bytes_(max_cache_bytes),
      queue_(new Queue(max_cache_bytes)) {}

Scheduler::~Scheduler() {
  if (!queue_.load()->inherited()) delete queue_.load();
}

// A queue from before a fork may be locked, or in mid-step, for ever. So a child abandons it.
Scheduler::Queue& Scheduler::queue() {
  Queue* current = queue_;
  while (current->inherited()) {
    auto fresh = std::make_unique<Queue>(max_cache_bytes_);
    if (queue_.compare_exchange_strong(current, fresh.get())) current = fresh.release();
  }
  return *current;
}

Ticket Scheduler::submit(Request request) {
  auto entry = std::make_shared<Ticket::Entry>();
  entry->on_token = request.on_token;
  entry->job = std::make_unique<Job>(std::move(request), model_);
  queue().add(entry);
  return Ticket(std::move(entry));
}

bool Scheduler::run_until(FunctionRef<bool()> ready, const Monitor& monitor) {
  while (!ready()) {
    if (monitor.cancelled && monitor.cancelled()) return false;
    refuse_recording();
    queue().advance(model_, threads_);
  }
  return true;
}

std::vector<Outcome> Scheduler::run(std::vector<Request> requests, const Monitor& monitor) {
  // Long sources go first, so that the batch doesn't end with one of them running alone.
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::pair(-std::ssize(requests[index].source), index);
  });

  const int64_t window = batch_limits(model_.device).queued;
  std::vector<Outcome> outcomes(requests.size(), {.finish_reason = FinishReason::cancelled});
  std::vector<std::pair<size_t, Ticket>> tickets;
  size_t submitted = 0;
  const auto collect = [&] {
    return std::erase_if(tickets, [&](auto& pair) {
      const bool done = pair.second.done();
      pair.second.deliver_tokens(pair.first);
      if (!done) return false;
      outcomes[pair.first] = pair.second.take_outcome();
      return true;
    });
  };
  const auto all_done = [&] {
    if (collect() > 0 && monitor.progress) {
      monitor.progress(static_cast<double>(submitted - tickets.size()),
                       static_cast<double>(order.size()));
    }
    for (; submitted < order.size() && std::ssize(tickets) < window; ++submitted) {
      tickets.emplace_back(order[submitted], submit(std::move(requests[order[submitted]])));
    }
    return tickets.empty();
  };
  if (!run_until(all_done, monitor)) {
    for (const auto& [index, ticket] : tickets) ticket.cancel();
    run_until([&] { return (collect(), tickets.empty()); }, {});
  }
  return outcomes;
}

}  // namespace treadle
