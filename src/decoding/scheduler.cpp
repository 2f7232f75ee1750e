#include "decoding/scheduler.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "core/errors.h"
#include "core/gpu/queue.h"
#include "decoding/queue.h"
#include "ops/door.h"

namespace treadle {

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

Ticket& Ticket::operator=(Ticket&& other) noexcept {
  const Ticket replaced = std::move(*this);
  queue_ = other.queue_;
  entry_ = std::move(other.entry_);
  return *this;
}

Ticket::~Ticket() {
  if (!entry_ || entry_->done || queue_->inherited()) return;
  cancel();
  queue_->withdraw(entry_);
}

void Ticket::require_same_process() const {
  if (entry_->done || !queue_->inherited()) return;
  fail<UnsupportedError>("a stream can't go on after a fork; start a new one in the child");
}

void Ticket::cancel() const {
  if (entry_) entry_->cancelled = true;
}

bool Ticket::done() const {
  require_same_process();
  return entry_->done;
}

std::vector<int32_t> Ticket::tokens_from(size_t first) const {
  require_same_process();
  const std::lock_guard lock(entry_->mutex);
  const std::span rest = std::span(entry_->tokens).subspan(first);
  return {rest.begin(), rest.end()};
}

void Ticket::deliver_tokens(size_t input) {
  if (!entry_->on_token) return;
  require_same_process();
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
    try {
      if (entry_->on_token(event)) stopped.push_back(event.hypothesis);
    } catch (...) {
      cancel();  // or else it would wait for this callback for ever
      throw;
    }
  }
  lock.lock();
  entry_->stopped = std::move(stopped);
  entry_->awaits_callback = false;
}

Outcome Ticket::take_outcome() {
  if (entry_->error) std::rethrow_exception(entry_->error);
  return std::move(entry_->outcome);
}

Scheduler::Scheduler(const Model& model, int threads, int64_t max_cache_bytes)
    : model_(model),
      threads_(threads),
      max_cache_bytes_(max_cache_bytes),
      queue_(new RequestQueue(max_cache_bytes)) {}

Scheduler::~Scheduler() {
  if (!queue_.load()->inherited()) delete queue_.load();
}

// A forked child abandons the queue that it inherited.
RequestQueue& Scheduler::queue() {
  RequestQueue* current = queue_;
  while (current->inherited()) {
    auto fresh = std::make_unique<RequestQueue>(max_cache_bytes_);
    if (queue_.compare_exchange_strong(current, fresh.get())) current = fresh.release();
  }
  return *current;
}

Ticket Scheduler::submit(Request request) {
  auto entry = std::make_shared<Submission>();
  entry->on_token = request.on_token;
  entry->job = std::make_unique<Job>(std::move(request), model_);
  RequestQueue& own = queue();
  own.add(entry);
  return {own, std::move(entry)};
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
