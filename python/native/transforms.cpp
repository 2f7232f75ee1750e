// Gradients and compilation, of functions from lists of arrays to lists of arrays.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "arrays.h"
#include "shared_parts.h"
#include "treadle/autograd.h"
#include "treadle/compile.h"

namespace treadle::python {
namespace {

// `function` must outlive the result.
Function borrowed(nb::handle function) {
  return [function](const Tensors& arguments) { return call_with(function, {&arguments}); };
}

// The function comes with each call. Were it held here, the garbage collector couldn't free an
// object that holds its own compiled method.
class Plans {
 public:
  template <class Work>
  auto with(nb::handle function, const Work& work) const {
    // Python code that runs meanwhile may call other compiled functions.
    struct Restore {
      PyObject* outer;
      ~Restore() { current_function = outer; }
    } const restore{std::exchange(current_function, function.ptr())};
    return without_gil([&] { return work(compiled_); });
  }
  int64_t recordings() const { return compiled_.recordings(); }

 private:
  static inline thread_local PyObject* current_function = nullptr;

  Compiled compiled_{
      [](const Tensors& arguments) { return call_with(current_function, {&arguments}); }};
};

void bind_gradients(nb::module_ module) {
  define(module, "is_grad_enabled()", "Whether this thread's ops are noted for gradients.",
         [] { return GradMode::enabled(); });
  define(module, "set_grad_enabled(enabled, /)", "", [](bool enabled) { GradMode::set(enabled); });
  define(
      module, "stop_gradient(x, /)", "The same memory, through which no gradient flows.",
      [](const Tensor& x) { return stop_gradient(x); }, Gil::kept);
  define(module,
         "gradients(outputs, inputs, output_gradients, create_graph, retain_graph, loss_scale)", "",
         [](const Tensors& outputs, const std::optional<Tensors>& inputs,
            const std::vector<OptionalTensor>& seeds, bool create_graph, bool retain_graph,
            double loss_scale) {
           const BackwardOptions options{
               {seeds.begin(), seeds.end()}, create_graph, retain_graph, loss_scale};
           if (inputs) return gradients(outputs, *inputs, options);
           backward(outputs, options);
           return Tensors();
         });
  define(module, "value_and_grad(function, arguments)", "",
         [](nb::handle function, const Tensors& arguments) {
           ValueAndGrad result =
               without_gil([&] { return value_and_grad(borrowed(function), arguments); });
           return std::pair(std::move(result.values), std::move(result.gradients));
         });
  define(module, "custom_gradient(forward, gradient, name, arguments)", "",
         [](nb::handle forward, nb::handle gradient, const std::string& name,
            const Tensors& arguments) {
           const auto rule = [held = keep_alive(gradient)](const Tensors& inputs,
                                                           const Tensors& outputs,
                                                           const Tensors& output_gradients) {
             return call_with(held.get(), {&inputs, &outputs, &output_gradients});
           };
           return custom_gradient(borrowed(forward), rule, name)(arguments);
         });
  define(module, "check_gradients(function, arguments, order, step, atol, rtol)", "",
         [](nb::handle function, const Tensors& arguments, int order, double step, double atol,
            double rtol) {
           check_gradients(borrowed(function), arguments, {order, step, atol, rtol});
         });
}

void bind_compiler(nb::module_ module) {
  nb::class_<Plans>(module, "Plans")
      .def(nb::init<>())
      .def("recordings", &Plans::recordings)
      .def("call",
           [](const Plans& self, nb::handle function, const Tensors& arguments) {
             return self.with(function, [&](const Compiled& plans) { return plans(arguments); });
           })
      .def("text", [](const Plans& self, nb::handle function, const Tensors& arguments) {
        return self.with(function, [&](const Compiled& plans) { return plans.plan(arguments); });
      });
  nb::class_<Lazy>(module, "Lazy")
      .def(nb::init<>())
      .def("begin", &Lazy::begin)
      .def("end", [](Lazy& self) { without_gil([&] { self.end(); }); })
      .def("plan", &Lazy::plan)
      .def("statistics", [](const Lazy& self) {
        const auto [plans, run, skipped] = self.statistics();
        return std::tuple(plans, run, skipped);
      });
  define(module, "eval()",
         "In a lazy scope, does the recorded writes and computes each array that still exists.",
         [] { without_gil(eval); });
  module.attr("max_plans") = Compiled::max_plans;
}

}  // namespace

Tensors call_with(nb::handle function, std::initializer_list<const Tensors*> lists) {
  const WithGil held;
  nb::list arguments;
  for (const Tensors* tensors : lists) arguments.append(nb::cast(*tensors));
  const auto results = nb::cast<std::vector<OptionalTensor>>(call(function, nb::tuple(arguments)));
  return {results.begin(), results.end()};
}

void bind_transforms(nb::module_ module) {
  bind_gradients(module);
  bind_compiler(module);
}

}  // namespace treadle::python
