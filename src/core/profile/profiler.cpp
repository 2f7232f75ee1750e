#include "treadle/profiler.h"

#include <algorithm>
#include <mutex>

#include "core/platform/fork.h"
#include "core/platform/write_file.h"
#include "core/profile/recording.h"
#include "treadle/error.h"

namespace treadle::profile {
namespace {

struct Recording {
  Trace trace{.origin = Clock::now()};
  Totals totals;
  int open_stages = 0;  // outermost ones, on all threads
  Clock::time_point idle_since = trace.origin;

  // The time since `idle_since`, if no stage is open.
  Clock::duration idle_time(Clock::time_point now) const {
    return open_stages == 0 ? now - idle_since : Clock::duration();
  }

  void add_to_trace(const Event& event, bool is_op) {
    static std::atomic<int> threads = 0;
    thread_local const int thread = ++threads;
    if (std::ssize(trace.events) < Profiler::max_events) {
      trace.events.push_back({event, thread, is_op});
    } else {
      ++trace.dropped;
    }
  }
};

struct State {
  std::mutex mutex;  // also guards every Recording
  Recording* running = nullptr;
  uint64_t started = 0;

  State() { platform::hold_across_fork(mutex); }
};

// Never destroyed: other threads may still be running when the process exits.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

thread_local std::string_view current_stage = no_stage;

void add_to(Total& total, const Event& event) {
  ++total.calls;
  total.time += event.end - event.begin;
  total.operations += static_cast<double>(event.work.operations);
  total.bytes += static_cast<double>(event.work.bytes);
}

}  // namespace

std::atomic<uint64_t> active_recording = 0;

bool OpKey::operator<(const OpKey& other) const {
  if (name != other.name) return name < other.name;
  return std::ranges::lexicographical_compare(weight, other.weight);
}

void record_op(const Event& event) {
  const std::lock_guard lock(state().mutex);
  Recording* recording = state().running;
  if (recording == nullptr || event.begin < recording->trace.origin) return;
  add_to(recording->totals[current_stage].ops[{event.name, event.work.weight}], event);
  recording->add_to_trace(event, /*is_op=*/true);
}

void Stage::open() {
  const std::lock_guard lock(state().mutex);
  Recording* recording = state().running;
  if (recording == nullptr) return;
  begin_ = Clock::now();
  if (current_stage == no_stage) {
    recording->totals[no_stage].whole.time += recording->idle_time(begin_);
    recording->totals.try_emplace(name_);
    ++recording->open_stages;
    current_stage = name_;
    outermost_ = true;
  }
  recording_ = active_recording;
}

// A destructor calls this, so it must not throw.
void Stage::close() {
  if (outermost_) current_stage = no_stage;
  const std::lock_guard lock(state().mutex);
  if (recording_ != active_recording) return;
  Recording& recording = *state().running;
  const Event event{.name = name_, .begin = begin_, .end = Clock::now()};
  if (outermost_) {
    add_to(recording.totals.at(name_).whole, event);
    --recording.open_stages;
    recording.idle_since = event.end;
  }
  try {
    recording.add_to_trace(event, /*is_op=*/false);
  } catch (const std::bad_alloc&) {
    ++recording.trace.dropped;
  }
}

}  // namespace treadle::profile

namespace treadle {

using profile::state;

struct Profiler::Impl : profile::Recording {};

Profiler::Profiler() : impl_(std::make_unique<Impl>()) {
  impl_->totals.try_emplace(profile::no_stage);
  const std::lock_guard lock(state().mutex);
  if (state().running != nullptr) {
    throw UnsupportedError("another profiler is running; stop it first");
  }
  state().running = impl_.get();
  profile::active_recording = ++state().started;
}

Profiler::~Profiler() {
  stop();
}

void Profiler::stop() {
  const std::lock_guard lock(state().mutex);
  if (state().running != impl_.get()) return;
  impl_->totals.at(profile::no_stage).whole.time += impl_->idle_time(profile::Clock::now());
  state().running = nullptr;
  profile::active_recording = 0;
}

std::string Profiler::table() const {
  const std::lock_guard lock(state().mutex);
  profile::Totals totals = impl_->totals;
  if (state().running == impl_.get()) {
    totals.at(profile::no_stage).whole.time += impl_->idle_time(profile::Clock::now());
  }
  return profile::format_table(totals, impl_->trace.dropped);
}

void Profiler::write_trace(const std::filesystem::path& path) const {
  std::unique_lock lock(state().mutex);
  const profile::Trace trace = impl_->trace;
  lock.unlock();
  platform::write_file(path, profile::format_trace(trace));
}

}  // namespace treadle
