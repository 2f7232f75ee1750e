#pragma once

// Records ops instead of running them, and then runs them as a fused plan.

#include <cstdint>
#include <memory>
#include <string>

#include "treadle/autograd.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// A function that is recorded at its first call with each set of shapes, strides and dtypes, and
// replayed from then on. Copies share their plans, and any thread may call them.
//
// Tensors that the function reaches by itself, such as parameters, optimizer state and a random
// state, are read and written anew at each call, as are the gradients of leaves. Everything else
// that it does happens only while it is recorded.
//
// It runs unfused where a gradient has to flow through the call, so compile outermost: a function
// that calls `grad` or `backward`, not the function being differentiated. Inside another recording
// it becomes part of that one.
class Compiled {
 public:
  explicit Compiled(Function function);

  Tensors operator()(const Tensors& arguments) const;
  // The plan for such arguments, as text. It runs nothing.
  std::string plan(const Tensors& arguments) const;
  // How often the function has been recorded.
  int64_t recordings() const;

  // Internal: the engine's own, and free to change.
  static constexpr int max_plans = 64;  // the one unused for longest makes room

 private:
  struct State;
  std::shared_ptr<State> state_;
};

Compiled compile(Function function);

// Between `begin` and `end`, this thread's ops are recorded. They give what they would give
// eagerly, but only once `eval` has run. When the same ops are recorded again, their plan is
// reused, and a kernel whose inputs haven't changed since is skipped.
class Lazy {
 public:
  struct Statistics {
    int64_t plans = 0;  // that were made
    int64_t kernels_run = 0;
    int64_t kernels_skipped = 0;
  };

  Lazy();
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  // Ends an open scope without evaluating.
  ~Lazy();

  void begin();
  // Evaluates, and stops recording even if that throws.
  void end();

  // What `eval` would do now, as text.
  std::string plan() const;
  Statistics statistics() const;

  // Internal: the engine's own, and free to change.
  // Results are kept for skipping up to this size in all.
  static constexpr int64_t max_kept_bytes = int64_t{256} << 20;

 private:
  friend void eval();
  struct State;
  static std::shared_ptr<State>& open_on_this_thread();
  void require_open() const;

  std::shared_ptr<State> state_;
};

// Does the recorded writes, and computes each recorded tensor that still exists. Outside a Lazy
// scope there is nothing to do.
void eval();

}  // namespace treadle
#pragma GCC visibility pop
