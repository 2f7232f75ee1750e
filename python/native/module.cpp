#include "bindings.h"
#include "dict_keys.h"
#include "treadle/permissions.h"

NB_MODULE(_native, module) {
  using namespace treadle;
  using namespace treadle::python;

  // Objects that a daemon thread holds at exit are never freed, and that is no fault.
  nb::set_leak_warnings(false);
  connect_messages_and_errors();
  prepare_for_forks();

  module.attr("version") = version();
  module.attr("default_speech_model") = default_speech_model;
  module.def("system_info", [] { return to_python(without_gil(system_info)); });
  module.def("inspect", [](const nb::bytes& model) {
    const std::string location = string_of(model);
    return to_python(without_gil([&] { return inspect(location); }));
  });
  module.def("convert", [](const nb::bytes& model, const nb::bytes& output, const nb::dict& values,
                           nb::handle watch) {
    const std::string location = string_of(model);
    const std::string folder = string_of(output);
    const ModelOptions options = model_options(values);
    const Monitor monitor = monitor_of(watch);
    without_gil([&] { convert(location, folder, options, monitor); });
  });
  module.def("set_permissions", [](const nb::dict& changes) {
    Permissions allowed = permissions();
    read(changes, "downloads", allowed.downloads);
    read(changes, "subprocesses", allowed.subprocesses);
    set_permissions(allowed);
  });
  module.def("parallel_rank", [] { return without_gil(parallel_rank); });
  module.def("follow", [](const nb::bytes& model, const nb::dict& values) {
    const std::string location = string_of(model);
    const ModelOptions options = model_options(values);
    without_gil([&] { follow(location, options); });
  });
  nb::class_<Profiler>(module, "Profiler")
      .def(nb::init<>())
      .def("stop", &Profiler::stop)
      .def("table", &Profiler::table)
      .def("write_trace", [](const Profiler& self, const nb::bytes& path) {
        const std::string location = string_of(path);
        without_gil([&] { self.write_trace(location); });
      });
  bind_text_tasks(module);
  bind_speech(module);
  bind_arrays(module.def_submodule("arrays"));
  bind_devices(module.def_submodule("devices"));
  bind_matrices(module.def_submodule("matrices"));
  bind_lora(module.def_submodule("lora"));
  bind_state_space(module.def_submodule("state_space"));
  bind_layers(module.def_submodule("layers"));
  bind_transforms(module.def_submodule("transforms"));
  bind_training(module.def_submodule("training"));
  bind_random(module.def_submodule("random"));
  bind_recurrent(module.def_submodule("recurrent"));
  bind_fields(module.def_submodule("fields"));
  bind_tokens(module.def_submodule("tokens"));
  bind_transducer(module.def_submodule("transducer"));
}
