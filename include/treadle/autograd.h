#pragma once

// Reverse-mode gradients of any order. An op is noted on the tape when one of its inputs needs a
// gradient, unless a scope turns that off for the thread.

#include <functional>
#include <string>
#include <utility>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// Turns the tape on or off for this thread while it lives. Scopes nest.
class GradMode {
 public:
  explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

  static bool enabled();

  // Internal: for front ends whose scopes aren't C++ scopes, and free to change.
  static void set(bool enabled);

 private:
  bool previous_;
};

struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

// A new leaf over the same memory, into which `backward` accumulates. Its copies are the same leaf.
Tensor parameter(const Tensor& x);
// The same memory with no history.
Tensor stop_gradient(const Tensor& x);
bool requires_grad(const Tensor& x);
bool is_leaf(const Tensor& x);

// What a leaf has accumulated. Undefined before the first `backward`, and for any other tensor.
Tensor grad_of(const Tensor& leaf);
// An undefined gradient clears it.
void set_grad(const Tensor& leaf, const Tensor& gradient);

struct BackwardOptions {
  // The gradients of the outputs. They may be left out for outputs of one element.
  Tensors output_gradients;
  // Notes the pass on the tape, so that its results have gradients too. Implies `retain_graph`.
  bool create_graph = false;
  // Keeps what the ops saved, for another pass.
  bool retain_graph = false;
  // Multiplies the outputs' gradients, and divides the results, so that small float16 gradients
  // survive the pass.
  double loss_scale = 1;
};

// Adds the gradient of the output, or of the outputs' sum, to each leaf that it depends on.
void backward(const Tensor& output, const BackwardOptions& options = {});
void backward(const Tensors& outputs, const BackwardOptions& options = {});
// Returns the gradients of `inputs` instead: zeros for one that the outputs don't depend on.
Tensors gradients(const Tensors& outputs, const Tensors& inputs,
                  const BackwardOptions& options = {});

using Function = std::function<Tensors(const Tensors& arguments)>;
using ScalarFunction = std::function<Tensor(const Tensors& arguments)>;

struct ValueAndGrad {
  Tensors values;
  Tensors gradients;
};

// Calls `function`, and differentiates its first result, which has one element, by each argument.
// The results need gradients in turn only if they depend on a tensor that needed one before, so
// calls nest.
ValueAndGrad value_and_grad(const Function& function, const Tensors& arguments);
Function grad(ScalarFunction function);

// Gives the gradient of each input; an undefined tensor stands for zeros.
using GradientFunction = std::function<Tensors(const Tensors& inputs, const Tensors& outputs,
                                               const Tensors& output_gradients)>;

// `forward` with the tape off, and `gradient` as its rule. A rule written with ordinary ops has
// gradients itself. `name` appears in errors.
Function custom_gradient(Function forward, GradientFunction gradient,
                         std::string name = "custom_gradient");

struct GradientCheck {
  int order = 1;
  double step = 1e-6;
  double absolute_tolerance = 1e-5;
  double relative_tolerance = 1e-4;
};

// Compares the derivatives by every floating-point argument, up to `order`, with central
// differences, and throws a GradientError that names the first one that differs. Those arguments
// are converted to float64. It calls `function` twice for each of their elements, so keep them
// small.
void check_gradients(const Function& function, const Tensors& arguments,
                     const GradientCheck& check = {});

}  // namespace treadle
#pragma GCC visibility pop
