#include <algorithm>
#include <list>
#include <utility>

#include "compiler/plan.h"
#include "compiler/recorder.h"
#include "core/errors.h"
#include "core/transfer.h"
#include "treadle/compile.h"

namespace treadle {
namespace {

using compiler::Buffer;
using compiler::Graph;
using compiler::Plan;
using compiler::Recorder;
using compiler::View;

// A recording that has ended. Its results are the buffers that some tensor still views.
struct Pending {
  Recorder recorder;
  std::vector<std::shared_ptr<compiler::PendingStorage>> results;
  std::vector<std::byte*> addresses;  // of the captured buffers
  bool aliased = false;

  explicit Pending(Recorder ended) : recorder(std::move(ended)) {
    Graph& graph = recorder.graph();
    std::vector<int> exposed;
    for (int buffer = 0; buffer < std::ssize(graph.buffers); ++buffer) {
      const auto& captured = recorder.captured(buffer);
      addresses.push_back(captured ? captured->data() : nullptr);
      if (captured && captured->exposed()) exposed.push_back(buffer);
      results.push_back(recorder.pending(buffer));
      if (results.back()) graph.buffers[buffer].role = Buffer::Role::result;
    }
    aliased = writes_overlap(graph, graph.writer_counts(), addresses, exposed);
  }
};

// The steps that read or write each buffer.
std::vector<std::vector<size_t>> users_of_buffers(const Graph& graph) {
  std::vector<std::vector<size_t>> users(graph.buffers.size());
  for (size_t step = 0; step < graph.steps.size(); ++step) {
    for (const View& output : graph.steps[step].outputs) users[output.buffer].push_back(step);
    for (const View& input : graph.steps[step].inputs) {
      if (input.defined()) users[input.buffer].push_back(step);
    }
  }
  return users;
}

// A plan, with what it computed last time and from what.
class Remembered {
 public:
  Remembered(const Graph& graph, bool aliased)
      : recorded_(graph), aliased_(aliased), plan_(graph, !aliased), last_(graph.buffers.size()) {
    int64_t bytes = plan_.arena().bytes_without_sharing;
    for (const Buffer& buffer : graph.buffers) {
      if (buffer.role != Buffer::Role::result) continue;
      bytes += std::min(buffer.bytes, Lazy::max_kept_bytes + 1);
    }
    keeps_ = bytes <= Lazy::max_kept_bytes;
    kept_bytes_ = keeps_ ? bytes : 0;
  }

  bool is_for(const Graph& graph, bool aliased) const {
    return aliased == aliased_ && graph == recorded_;
  }
  int64_t kept_bytes() const { return kept_bytes_; }

  void run(Pending& pending, Lazy::Statistics& statistics) {
    const std::vector<bool> chosen = steps_to_run(pending.recorder);
    std::vector<std::shared_ptr<Storage>> fresh(last_.size());
    for (size_t index = 0; index < last_.size(); ++index) {
      const Buffer& buffer = recorded_.buffers[index];
      const bool is_result = buffer.role == Buffer::Role::result;
      if (is_result) fresh[index] = Storage::allocate(buffer.bytes, buffer.device);
      auto& kept = last_[index].kept;
      if (keeps_ && kept == nullptr && (is_result || plan_.arena().offsets[index] >= 0)) {
        kept = Storage::allocate(buffer.bytes, buffer.device);
      }
      if (kept || is_result) pending.addresses[index] = (kept ? kept : fresh[index])->data();
    }
    valid_ = false;
    plan_.run(pending.addresses, chosen);
    valid_ = keeps_;
    for (int index = 0; index < std::ssize(last_); ++index) {
      if (const auto& source = pending.recorder.captured(index)) {
        last_[index] = {.source = source, .version = source->version()};
      }
      if (fresh[index] == nullptr) continue;
      // A copy, since its holder may write to it.
      if (const Storage& result = *fresh[index]; keeps_) {
        copy_memory({result.data(), result.device()}, {pending.addresses[index], result.device()},
                    result.bytes());
      }
      pending.results[index]->adopt(std::move(fresh[index]));
    }
    const int64_t count = std::count(chosen.begin(), chosen.end(), true);
    statistics.kernels_run += count;
    statistics.kernels_skipped += std::ssize(chosen) - count;
  }

 private:
  struct Last {
    std::shared_ptr<Storage> kept;
    std::weak_ptr<Storage> source;
    uint64_t version = 0;
  };

  bool has_changed(const Recorder& recorder, int buffer) const {
    const auto& source = recorder.captured(buffer);
    return source &&
           (source->exposed() || plan_.writer_counts()[buffer] > 0 ||
            source->version() != last_[buffer].version || source != last_[buffer].source.lock());
  }

  // A change spreads to each step that uses the buffer. One that several steps write holds only its
  // last value, so a step that reads it needs them all again.
  std::vector<bool> steps_to_run(const Recorder& recorder) const {
    const auto& steps = plan_.graph().steps;
    std::vector<bool> chosen(steps.size(), !valid_);
    std::vector<bool> changed(last_.size());
    std::vector<int> spreading;
    const auto change = [&](int buffer) {
      if (!changed[buffer]) spreading.push_back(buffer);
      changed[buffer] = true;
    };
    for (int buffer = 0; buffer < std::ssize(last_); ++buffer) {
      if (has_changed(recorder, buffer)) change(buffer);
    }
    while (!spreading.empty()) {
      const int buffer = spreading.back();
      spreading.pop_back();
      for (const size_t index : users_[buffer]) {
        if (chosen[index]) continue;
        chosen[index] = true;
        for (const View& output : steps[index].outputs) change(output.buffer);
        for (const View& input : steps[index].inputs) {
          if (input.defined() && plan_.writer_counts()[input.buffer] > 1) change(input.buffer);
        }
      }
    }
    return chosen;
  }

  Graph recorded_;
  bool aliased_;
  Plan plan_;
  std::vector<std::vector<size_t>> users_ = users_of_buffers(plan_.graph());
  std::vector<Last> last_;
  bool keeps_ = false;
  bool valid_ = false;
  int64_t kept_bytes_ = 0;
};

}  // namespace

struct Lazy::State {
  Recorder recorder{Recorder::Purpose::lazy};
  std::atomic<bool> open = false;
  std::list<Remembered> plans;  // the latest first
  Statistics statistics;

  void evaluate() {
    const compiler::RecorderScope paused(nullptr);
    Pending pending(std::exchange(recorder, Recorder(Recorder::Purpose::lazy)));
    const Graph& graph = pending.recorder.graph();
    if (graph.buffers.empty()) return;
    const auto known = std::ranges::find_if(
        plans, [&](const Remembered& plan) { return plan.is_for(graph, pending.aliased); });
    if (known != plans.end()) {
      plans.splice(plans.begin(), plans, known);
    } else {
      plans.emplace_front(graph, pending.aliased);
      ++statistics.plans;
      forget_old_plans();
    }
    plans.front().run(pending, statistics);
  }

  void forget_old_plans() {
    int64_t bytes = 0;
    for (const Remembered& plan : plans) bytes += plan.kept_bytes();
    for (; bytes > max_kept_bytes || plans.size() > Compiled::max_plans; plans.pop_back()) {
      bytes -= plans.back().kept_bytes();
    }
  }

  void close() {
    recorder = Recorder(Recorder::Purpose::lazy);
    Recorder::make_current(nullptr);
    open = false;
    open_on_this_thread().reset();
  }
};

Lazy::Lazy() : state_(std::make_shared<State>()) {}

Lazy::~Lazy() {
  if (open_on_this_thread() == state_) state_->close();
}

// The thread shares the state, which so outlives a Lazy that another thread destroys.
std::shared_ptr<Lazy::State>& Lazy::open_on_this_thread() {
  thread_local std::shared_ptr<State> state;
  return state;
}

void Lazy::require_open() const {
  if (open_on_this_thread() != state_) fail<RecordingError>("lazy: the scope isn't open here");
}

void Lazy::begin() {
  if (Recorder::current() != nullptr) {
    fail<RecordingError>("lazy: this thread is recording already, and scopes don't nest");
  }
  if (state_->open.exchange(true))
    fail<RecordingError>("lazy: the scope is open on another thread");
  open_on_this_thread() = state_;
  Recorder::make_current(&state_->recorder);
}

void Lazy::end() {
  require_open();
  try {
    state_->evaluate();
  } catch (...) {
    state_->close();
    throw;
  }
  state_->close();
}

std::string Lazy::plan() const {
  require_open();
  Pending pending(state_->recorder);
  return Plan(std::move(pending.recorder.graph()), !pending.aliased).text();
}

Lazy::Statistics Lazy::statistics() const {
  return state_->statistics;
}

void eval() {
  if (const auto& state = Lazy::open_on_this_thread()) {
    state->evaluate();
  } else if (Recorder::current() != nullptr) {
    fail<RecordingError>("eval: a compiled function has no values while it is recorded");
  }
}

}  // namespace treadle
