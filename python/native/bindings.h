#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "conversions.h"
#include "interpreter.h"

// `treadle._native`, whose signatures are in treadle/_native/.
namespace treadle::python {

using Texts = std::vector<std::string>;
using TokenIds = std::vector<int32_t>;

void bind_text_tasks(nb::module_& module);
void bind_speech(nb::module_& module);

// Each fills a submodule; see arrays.h.
void bind_arrays(nb::module_ module);
void bind_devices(nb::module_ module);
void bind_matrices(nb::module_ module);
void bind_lora(nb::module_ module);
void bind_state_space(nb::module_ module);
void bind_layers(nb::module_ module);
void bind_transforms(nb::module_ module);
void bind_training(nb::module_ module);
void bind_random(nb::module_ module);
void bind_recurrent(nb::module_ module);
void bind_fields(nb::module_ module);
void bind_tokens(nb::module_ module);
void bind_transducer(nb::module_ module);

// Does `work(monitor)` without the GIL and converts its result.
template <class Work>
nb::object run(nb::handle watch, const Work& work) {
  const Monitor monitor = monitor_of(watch);
  return to_python(without_gil([&] { return work(monitor); }));
}

template <class Task>
nb::class_<Task> bind_task(nb::module_& module, const char* name) {
  const auto load = [](Task* task, const nb::bytes& model, const nb::dict& values,
                       nb::handle watch) {
    const std::string location = string_of(model);
    const ModelOptions options = model_options(values);
    const Monitor monitor = monitor_of(watch);
    without_gil([&] { new (task) Task(location, options, monitor); });
  };
  return nb::class_<Task>(module, name).def("__init__", load);
}

}  // namespace treadle::python
