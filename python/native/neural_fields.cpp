// What treadle.fields wraps.

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include "arrays.h"
#include "conversions.h"
#include "treadle/images.h"

namespace treadle::python {
namespace {

using namespace fields;
using In = const Tensor&;
using Maybe = const OptionalTensor&;
using Text = const std::string&;
using Path = const nb::bytes&;
// The precision, `deterministic` and `legacy_indexing`.
using Choices = const std::tuple<DType, bool, bool>&;

Options options_of(Choices choices) {
  return std::make_from_tuple<Options>(choices);
}

void bind_field(nb::module_ module) {
  nb::class_<Field> type(module, "Field");
  type.def_prop_ro("input_dims", &Field::input_dims)
      .def_prop_ro("output_dims", &Field::output_dims)
      .def_prop_ro("parameter_count", &Field::parameter_count);
  define(module, "field(n_input_dims, n_output_dims, config, choices)", "",
         [](int64_t inputs, std::optional<int64_t> outputs, Text config, Choices choices) {
           return without_gil([&] {
             return outputs ? Field(inputs, *outputs, config, options_of(choices))
                            : Field::encoding(inputs, config, options_of(choices));
           });
         });
  define(type, "initial_parameters(self, seed, device)", "",
         [](const Field& self, uint64_t seed, Device device) {
           return without_gil([&] { return self.initial_parameters(seed, device); });
         });
  define(type, "evaluate(self, inputs, params)", "", [](const Field& self, In inputs, In params) {
    return without_gil([&] { return self(inputs, params); });
  });
  define(type, "gradients(self, inputs, params, output_gradients, of_inputs, of_params)", "",
         [](const Field& self, In inputs, In params, In given, bool of_inputs, bool of_params) {
           const Gradients found = without_gil(
               [&] { return self.gradients(inputs, params, given, {of_inputs, of_params}); });
           return Tensors{found.inputs, found.parameters};
         });
  define(type, "with_max_level(self, share)", "",
         [](const Field& self, double share) { return self.with_max_level(share); });
  define(type, "device_function(self, name)", "",
         [](const Field& self, Text name) { return self.device_function(name); });
  define(module, "loss(name, outputs, targets, pdf=None)",
         "One of a config's losses, such as \"RelativeL2\": the mean over all elements.",
         [](Text name, In outputs, In targets, Maybe pdf) {
           return fields::loss(name, outputs, targets, pdf);
         });
}

// Another thread may hold the trainer's lock, so no call keeps the GIL.
template <auto method, class... Arguments>
auto unlocked(Trainer& self, Arguments... arguments) {
  return without_gil([&] { return (self.*method)(arguments...); });
}

template <auto method>
Tensors on_batch(Trainer& self, In inputs, Maybe targets, Maybe pdf, Maybe output_gradients,
                 bool input_gradients) {
  const BatchResult result =
      unlocked<method>(self, Batch{inputs, targets, pdf, output_gradients, input_gradients});
  return {result.loss, result.input_gradients};
}

void bind_trainer(nb::module_ module) {
  nb::class_<Trainer> type(module, "Trainer");
  define(module, "trainer(n_input_dims, n_output_dims, config, choices, seed, device)", "",
         [](int64_t inputs, int64_t outputs, Text config, Choices choices, uint64_t seed,
            Device device) {
           return without_gil([&] {
             return Trainer(inputs, outputs, config, {options_of(choices), seed, device});
           });
         });
  define(module, "load(path, choices, device)", "", [](Path path, Choices choices, Device device) {
    const std::string location = string_of(path);
    return without_gil(
        [&] { return Trainer::load(location, {.field = options_of(choices), .device = device}); });
  });
  define(type, "step(self, inputs, targets, pdf, output_gradients, input_gradients)", "",
         &on_batch<&Trainer::step>);
  define(type, "accumulate(self, inputs, targets, pdf, output_gradients, input_gradients)", "",
         &on_batch<&Trainer::accumulate>);
  define(type, "evaluate(self, inputs)", "", &unlocked<&Trainer::operator(), In>);
  define(type, "set_learning_rate(self, rate)", "", &unlocked<&Trainer::set_learning_rate, double>);
  define(type, "set_max_level(self, share)", "", &unlocked<&Trainer::set_max_level, double>);
  define(type, "save(self, path, with_optimizer, metadata)", "",
         [](Trainer& self, Path path, bool with_optimizer, const Metadata& metadata) {
           unlocked<&Trainer::save>(self, string_of(path), with_optimizer, metadata);
         });
  define(type, "import_snapshot(self, path)", "", [](Trainer& self, Path path) {
    unlocked<&Trainer::import_snapshot>(self, string_of(path));
  });
  type.def("update", &unlocked<&Trainer::update>)
      .def("field", &unlocked<&Trainer::field>)
      .def("config", &Trainer::config)
      .def("parameters", &Trainer::parameters)
      .def("inference_parameters", &unlocked<&Trainer::inference_parameters>)
      .def("update_count", &unlocked<&Trainer::update_count>);
}

Trainer fit(In image, const std::optional<std::string>& config, std::optional<int64_t> steps,
            int64_t batch_size, Choices choices, uint64_t seed, Device device,
            nb::handle progress) {
  const auto report = [&](int64_t step, int64_t total, double quality) {
    const WithGil held;
    call(progress, nb::make_tuple(step, total, quality));
  };
  return without_gil([&] {
    return fit_image(image,
                     {config, steps, batch_size, {options_of(choices), seed, device}, report});
  });
}

void bind_images(nb::module_ module) {
  define(module, "read_image(path)", "", [](Path path) {
    const std::string location = string_of(path);
    return without_gil([&] { return read_image(location); });
  });
  define(module, "write_png(path, image)", "", [](Path path, In image) {
    const std::string location = string_of(path);
    without_gil([&] { write_png(location, image); });
  });
  define(module, "fit_image(image, config, steps, batch_size, choices, seed, device, progress)", "",
         fit);
  define(module, "render_image(trainer, width, height, samples)", "",
         [](const Trainer& trainer, int64_t width, int64_t height, int64_t samples) {
           return without_gil([&] { return render_image(trainer, width, height, samples); });
         });
  define(module, "psnr(image, original)",
         "The peak signal-to-noise ratio, in decibels, of images from 0 to 1.", psnr);
}

}  // namespace

void bind_fields(nb::module_ module) {
  bind_field(module);
  bind_trainer(module);
  bind_images(module);
}

}  // namespace treadle::python
