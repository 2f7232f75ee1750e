#include "treadle/compile.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "autograd/backward_pass.h"
#include "compiler/trace.h"
#include "core/errors.h"
#include "core/log.h"

namespace treadle {
namespace {

using compiler::Recorder;

struct Entry {
  compiler::Trace trace;
  bool grad_mode;
  bool needs_tape;  // a gradient may yet flow through its results, which a replay wouldn't allow
};

struct Match {
  std::shared_ptr<const Entry> entry;
  Tensors inputs;
};

bool is_intermediate(const Tensor& x) {
  return requires_grad(x) && !is_leaf(x);
}

// With the tape off, the history of an intermediate tensor can't matter.
Tensors without_intermediate_history(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    if (is_intermediate(tensor)) tensor.set_history({});
  }
  return tensors;
}

}  // namespace

struct Compiled::State {
  Function function;
  std::mutex mutex;
  std::vector<std::shared_ptr<const Entry>> entries;  // the latest used first
  std::atomic<int64_t> recordings = 0;
  std::atomic<bool> warned = false;

  Match find(const Tensors& arguments) {
    const std::lock_guard lock(mutex);
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
      if ((*entry)->grad_mode != GradMode::enabled()) continue;
      if (std::optional<Tensors> inputs = (*entry)->trace.inputs_for(arguments)) {
        std::rotate(entries.begin(), entry, entry + 1);
        return {entries.front(), std::move(*inputs)};
      }
    }
    return {};
  }

  std::shared_ptr<const Entry> record(const Tensors& arguments) {
    Recorder recorder(Recorder::Purpose::function);
    Tensors stand_ins;
    for (const Tensor& argument : arguments) stand_ins.push_back(recorder.argument_like(argument));
    Tensors results;
    {
      const compiler::RecorderScope scope(&recorder);
      results = function(stand_ins);
    }
    Tensors outgoing = results;
    for (const Recorder::SlotUse& use : recorder.slots()) outgoing.push_back(use.value);
    ++recordings;
    return std::make_shared<Entry>(Entry{compiler::Trace(recorder, stand_ins, results),
                                         GradMode::enabled(), autograd::can_reach_leaf(outgoing)});
  }

  // Has no entry if another thread has changed a gradient meanwhile.
  Match find_or_record(const Tensors& arguments) {
    if (Match match = find(arguments); match.entry) return match;
    std::shared_ptr<const Entry> entry = record(arguments);
    {
      const std::lock_guard lock(mutex);
      entries.insert(entries.begin(), std::move(entry));
      if (entries.size() > max_plans) {
        entry = std::move(entries.back());  // to be destroyed without the lock
        entries.pop_back();
      }
    }
    return find(arguments);
  }

  Tensors run_on_tape(const Tensors& arguments) {
    if (!warned.exchange(true)) {
      warn(
          "compile: the function runs unfused, because a gradient may have to flow through it; "
          "turn gradients off around the call, or compile the function that takes them");
    }
    return function(arguments);
  }
};

Compiled::Compiled(Function function) : state_(std::make_shared<State>()) {
  state_->function = std::move(function);
}

Tensors Compiled::operator()(const Tensors& arguments) const {
  if (Recorder::current() != nullptr) return state_->function(arguments);
  if (std::ranges::any_of(arguments, is_intermediate)) {
    return GradMode::enabled() ? state_->run_on_tape(arguments)
                               : (*this)(without_intermediate_history(arguments));
  }
  const auto [entry, inputs] = state_->find_or_record(arguments);
  if (entry && entry->needs_tape) return state_->run_on_tape(arguments);
  std::optional<Tensors> results = entry ? entry->trace.replay(inputs) : std::nullopt;
  return results ? std::move(*results) : state_->function(arguments);
}

std::string Compiled::plan(const Tensors& arguments) const {
  if (Recorder::current() != nullptr) {
    fail<RecordingError>("compile: a plan can't be made inside another recording");
  }
  const Match match = state_->find_or_record(without_intermediate_history(arguments));
  if (!match.entry) fail<RecordingError>("compile: a gradient changed while the plan was made");
  return (match.entry->needs_tape ? "not used, because a gradient may flow through the call\n"
                                  : "") +
         match.entry->trace.plan().text();
}

int64_t Compiled::recordings() const {
  return state_->recordings;
}

Compiled compile(Function function) {
  return Compiled(std::move(function));
}

}  // namespace treadle
