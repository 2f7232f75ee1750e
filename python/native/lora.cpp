#include "treadle/lora.h"

#include "arrays.h"
#include "bindings.h"
#include "dict_keys.h"

namespace treadle::python {
namespace {

using Lengths = std::vector<int64_t>;

LoraOptions lora_options(const nb::dict& values) {
  const ModelOptions loading = model_options(values);
  LoraOptions options{
      .adapter = loading.adapter, .compute_type = loading.compute_type, .device = loading.device};
  read(values, "rank", options.rank);
  read(values, "alpha", options.alpha);
  read(values, "dropout", options.dropout);
  read(values, "targets", options.targets);
  return options;
}

}  // namespace

void bind_lora(nb::module_ module) {
  nb::class_<LoraModel> model(module, "LoraModel");
  model
      .def("__init__",
           [](LoraModel* self, const nb::bytes& name, const nb::dict& values) {
             const std::string location = string_of(name);
             const LoraOptions options = lora_options(values);
             without_gil([&] { new (self) LoraModel(location, options); });
           })
      .def("named_parameters",
           [](const LoraModel& self) {
             nb::dict named;
             for (auto& [name, leaf] : self.named_parameters())
               named[name.c_str()] = array_of(leaf);
             return named;
           })
      .def("train", &LoraModel::train)
      .def("training", &LoraModel::training)
      .def("save", [](const LoraModel& self, const nb::bytes& folder) {
        const std::string location = string_of(folder);
        without_gil([&] { self.save(location); });
      });
  define(model, "logits(self, tokens, lengths, /)", "",
         [](const LoraModel& self, const Tensor& tokens, const Lengths& lengths) {
           return without_gil([&] { return self.logits({tokens, lengths}); });
         });
  define(model, "loss(self, tokens, lengths, weights, /)", "",
         [](const LoraModel& self, const Tensor& tokens, const Lengths& lengths,
            const OptionalTensor& weights) {
           return without_gil([&] { return self.loss({tokens, lengths}, weights); });
         });
}

}  // namespace treadle::python
