#include "decoding/queue.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/thread_pool.h"

namespace treadle {
namespace {

// The tokens that the cache must have room for in each request, before another is let in.
constexpr int64_t cache_headroom = 512;
// How often a caller that waits for another's step gets to poll its monitor.
constexpr auto poll_interval = std::chrono::milliseconds(50);
// How long a caller rests when all the running requests wait for their callbacks.
constexpr auto callback_interval = std::chrono::milliseconds(1);

}  // namespace

void Submission::publish(PrefixCache& prefixes) {
  try {
    job->share_prefixes(prefixes);
    if (!job->error()) show_progress();
  } catch (...) {  // an outcome's logits may not fit in memory
    job->fail_with(std::current_exception());
  }
  if (!job->done()) return;
  error = job->error();
  job.reset();
  done = true;
}

void Submission::show_progress() {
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

void Submission::obey(PrefixCache& prefixes) {
  if (!job) return;
  if (cancelled) job->cancel();
  if (on_token) {
    const std::lock_guard lock(mutex);
    for (const int hypothesis : std::exchange(stopped, {})) job->cancel(hypothesis);
    paused = awaits_callback;
  }
  if (job->done()) publish(prefixes);
}

void RequestQueue::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  if (entry->job->done()) return entry->publish(prefixes_);
  waiting_.push_back(std::move(entry));
}

void RequestQueue::withdraw(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  if (stepping_ && std::ranges::count(running_, entry) > 0) return;
  entry->obey(prefixes_);
  std::erase(waiting_, entry);
  std::erase(running_, entry);
}

void RequestQueue::advance(const Model& model, int threads) {
  // They outlast the lock, since a callback may own a stream, whose end takes the lock too.
  std::vector<Entry> ended;
  std::unique_lock lock(mutex_);
  if (stepping_) {
    stepped_.wait_for(lock, poll_interval);
    return;
  }
  retire(ended);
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
  retire(ended);
}

// Obeys the tickets, and moves the requests that are then done to `ended`.
void RequestQueue::retire(std::vector<Entry>& ended) {
  const auto ends = [&](const Entry& entry) {
    entry->obey(prefixes_);
    if (entry->job) return false;
    ended.push_back(entry);
    return true;
  };
  std::erase_if(waiting_, [&](const Entry& entry) { return entry->cancelled && ends(entry); });
  std::erase_if(running_, ends);
}

// The oldest is never preempted, so some request always ends.
void RequestQueue::make_room() {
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
void RequestQueue::admit(BatchLimits limits) {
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
std::vector<Job*> RequestQueue::jobs_to_step() const {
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

}  // namespace treadle
