#include "backends/cpu/programs/jit.h"

#if defined(__x86_64__)

#include <map>
#include <mutex>

#include "backends/cpu/programs/assemble.h"
#include "backends/cpu/programs/trace.h"
#include "core/platform/environment.h"
#include "core/platform/executable_code.h"
#include "core/platform/fork.h"

namespace treadle::cpu::programs {
namespace {

// Traces hold neither sizes nor a program's constants, so many programs share one.
class CodeCache {
 public:
  CodeCache() { platform::hold_across_fork(mutex_); }

  MachineCode find_or_assemble(Trace trace) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = entries_.find(trace); found != entries_.end()) return found->second;
    }
    MachineCode code = platform::executable_copy(assemble(trace));
    if (code == nullptr) return nullptr;
    Entries evicted;  // freed outside the lock; code that a plan holds lives on
    const std::lock_guard lock(mutex_);
    if (entries_.size() == capacity) evicted.swap(entries_);
    return entries_.try_emplace(std::move(trace), std::move(code)).first->second;
  }

 private:
  using Entries = std::map<Trace, MachineCode>;
  static constexpr size_t capacity = 512;

  std::mutex mutex_;
  Entries entries_;
};

// Made while the library loads, so that no fork can find it half made. Never destroyed.
CodeCache* const cache = new CodeCache;

// The interpreter must be using fused multiply-adds too, or the bits would differ.
bool jit_allowed() {
  const bool switched_off = platform::environment_variable("TREADLE_JIT").has_value() &&
                            !platform::environment_flag("TREADLE_JIT");
  return !switched_off && vector_kernels_use_avx2();
}

}  // namespace

std::vector<MachineCode> compile_steps(Schedule& schedule) {
  std::vector<MachineCode> kept;
  if (!jit_allowed()) return kept;
  const auto covered = [&](int index) {
    return index < schedule.steps.size() &&
           has_formula(schedule.values[schedule.steps[index].result].float_opcode);
  };
  decltype(Schedule::steps) steps;
  for (int begin = 0; begin < schedule.steps.size();) {
    int end = begin;
    while (covered(end)) ++end;
    // One step alone gains nothing.
    const MachineCode code =
        end - begin > 1 ? cache->find_or_assemble(trace_steps(schedule, begin, end)) : nullptr;
    if (code != nullptr) {
      steps.push_back({reinterpret_cast<Kernel>(code.get())});
      kept.push_back(code);
      begin = end;
    } else {
      do steps.push_back(schedule.steps[begin]);
      while (++begin < end);
    }
  }
  schedule.steps = steps;
  return kept;
}

}  // namespace treadle::cpu::programs

#else

std::vector<treadle::cpu::programs::MachineCode> treadle::cpu::programs::compile_steps(
    Schedule& /*schedule*/) {
  return {};
}

#endif
