// Optimizers, files and data sets. treadle/optim.py, _files.py and data.py wrap these.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "arrays.h"
#include "treadle/data.h"
#include "treadle/error.h"
#include "treadle/files.h"
#include "treadle/optim.h"

namespace treadle::python {
namespace {

using optim::Optimizer;
using optim::ParameterGroup;

struct Schedule {
  optim::Schedule function;
};

Schedule schedule_of(nb::handle function) {
  if (nb::isinstance<Schedule>(function)) return nb::cast<Schedule>(function);
  if (function.is_none()) return {};
  return {[kept = keep_alive(function)](const Tensor& step) {
    const WithGil held;
    const nb::object factor = call(kept.get(), nb::make_tuple(step));
    if (const Tensor* tensor = tensor_in(factor)) return *tensor;
    throw ArgumentError("Optimizer: the schedule must compute an Array from the step it is given");
  }};
}

void bind_schedules(nb::module_ module) {
  const nb::class_<Schedule> type(module, "Schedule",
                                  "Gives the factor on the learning rate at a step.");
  define(type, "__call__(self, step)", "The factor after `step` updates, given as an Array.",
         [](const Schedule& self, const Tensor& step) { return self.function(step); });
  define(module, "step_decay(step_size, gamma=0.1)",
         "Multiplies the rate by `gamma` every `step_size` steps.",
         [](int64_t size, double gamma) { return Schedule{optim::step_decay(size, gamma)}; });
  define(module, "exponential_decay(gamma)", "Multiplies the rate by `gamma` at every step.",
         [](double gamma) { return Schedule{optim::exponential_decay(gamma)}; });
  define(module, "cosine_decay(total_steps, final_factor=0.0)",
         "Half a cosine from 1 to `final_factor`, where it stays.",
         [](int64_t total, double last) { return Schedule{optim::cosine_decay(total, last)}; });
  define(module, "warmup(warmup_steps)", "A line from 0 to 1, where it stays.",
         [](int64_t steps) { return Schedule{optim::warmup(steps)}; });
  define(module, "warmup_cosine(warmup_steps, total_steps, final_factor=0.0)",
         "A line from 0 to 1, then half a cosine to `final_factor`.",
         [](int64_t steps, int64_t total, double last) {
           return Schedule{optim::warmup_cosine(steps, total, last)};
         });
  define(module, "warmup_linear(warmup_steps, total_steps, final_factor=0.0)",
         "A line from 0 to 1, then one to `final_factor`.",
         [](int64_t steps, int64_t total, double last) {
           return Schedule{optim::warmup_linear(steps, total, last)};
         });
}

template <auto make_rule>
ParameterGroup adam_group(const Tensors& leaves, double lr, std::pair<double, double> betas,
                          double eps, double weight_decay, bool amsgrad) {
  return {leaves, make_rule({lr, betas, eps, weight_decay, amsgrad})};
}

// Each is named for the optimizer that calls it, since its errors carry its name.
void bind_groups(nb::module_ module) {
  const nb::class_<ParameterGroup> type(module, "ParameterGroup");
  define(module, "SGD(params, lr, momentum, dampening, weight_decay, nesterov)", "",
         [](const Tensors& leaves, double lr, double momentum, double dampening, double decay,
            bool nesterov) {
           return ParameterGroup{leaves, optim::sgd({lr, momentum, dampening, decay, nesterov})};
         });
  define(module, "Adam(params, lr, betas, eps, weight_decay, amsgrad)", "",
         &adam_group<optim::adam>);
  define(module, "AdamW(params, lr, betas, eps, weight_decay, amsgrad)", "",
         &adam_group<optim::adamw>);
  define(module, "RMSprop(params, lr, alpha, eps, weight_decay, momentum, centered)", "",
         [](const Tensors& leaves, double lr, double alpha, double eps, double decay,
            double momentum, bool centered) {
           return ParameterGroup{leaves,
                                 optim::rmsprop({lr, alpha, eps, decay, momentum, centered})};
         });
  define(module, "groups_from_config(params, config)", "",
         [](const Tensors& leaves, const std::string& config) {
           return without_gil([&] { return optim::groups_from_config(leaves, config); });
         });
}

// `arrays` are those that the optimizer was given. Thawing, converting or moving one makes it a
// new leaf, which would silently never be updated.
void checked_step(Optimizer& self, const Tensors& arrays) {
  const Tensors leaves = self.parameters();
  auto known = leaves.begin();
  for (size_t position = 0; position < arrays.size(); ++position) {
    const auto& node = arrays[position].history().node;
    if (!node) continue;
    known = std::find_if(known, leaves.end(), [&](const Tensor& leaf) {
      return leaf.history().node == node && leaf.storage() == arrays[position].storage();
    });
    if (known != leaves.end()) continue;
    throw ArgumentError(
        "Optimizer: parameter " + std::to_string(position) +
        " was unfrozen or converted after the optimizer was made, or moved; make a new one");
  }
  without_gil([&] { self.step(); });
}

void bind_optimizer(nb::module_ module) {
  using Limit = std::optional<double>;
  nb::class_<Optimizer> type(module, "Optimizer");
  define(module,
         "optimizer(groups, *, schedule=None, accumulation_steps=1, clip_value=None, "
         "clip_norm_each=None, clip_norm=None, master_weights=True)",
         "",
         [](const std::vector<ParameterGroup>& groups, nb::handle schedule, int64_t steps,
            Limit value, Limit each, Limit norm, bool masters) {
           return Optimizer(groups,
                            {schedule_of(schedule).function, steps, value, each, norm, masters});
         });
  type.def("step", &checked_step)
      .def("zero_grad", &Optimizer::zero_grad)
      .def("state_dict", &Optimizer::state_dict)
      .def("inference_parameters",
           [](const Optimizer& self) {
             return without_gil([&] { return self.inference_parameters(); });
           })
      .def("update_count",
           [](const Optimizer& self) { return without_gil([&] { return self.update_count(); }); });
  define(type, "set_lr(self, lr, group)", "",
         [](Optimizer& self, double lr, std::optional<int> group) { self.set_lr(lr, group); });
  define(type, "current_lr(self, group)", "", [](const Optimizer& self, int group) {
    return without_gil([&] { return self.current_lr(group); });
  });

  define(module, "clip_grad_norm(parameters, max_norm)", "", optim::clip_grad_norm);
  define(module, "clip_grad_norm_each(parameters, max_norm)", "", optim::clip_grad_norm_each);
  define(module, "clip_grad_value(parameters, max_value)", "", optim::clip_grad_value);
}

// Binds `function(path, rest...)`. The path comes as bytes.
template <auto function, class... Rest>
auto on_file(const nb::bytes& path, const Rest&... rest) {
  const std::filesystem::path location(std::string(path.c_str(), path.size()));
  return without_gil([&] { return function(location, rest...); });
}

void bind_files(nb::module_ module) {
  define(module, "save(path, arrays, metadata)", "", &on_file<save, NamedTensors, Metadata>);
  define(module, "load(path, device)", "", &on_file<treadle::load, Device>);
  define(module, "load_metadata(path)", "", &on_file<load_metadata>);
  define(module, "save_checkpoint(path, parts, metadata)", "",
         &on_file<save_checkpoint, CheckpointParts, Metadata>);
  define(module, "load_checkpoint(path, parts)", "", &on_file<load_checkpoint, CheckpointParts>);
  define(module, "read_idx(path, max_bytes)", "", &on_file<data::read_idx, int64_t>);
  define(module, "read_npy(path)", "", &on_file<data::read_npy>);
  define(module, "read_tokens(path)", "", &on_file<data::read_tokens>);
}

void bind_batches(nb::module_ module) {
  define(module, "token_windows(tokens, length, stride, weights)", "",
         [](const Tensor& tokens, int64_t length, std::optional<int64_t> stride,
            const OptionalTensor& weights) {
           return data::token_windows(tokens, length, {stride, weights});
         });
  nb::class_<data::Batches>(module, "Batches")
      .def("next", &data::Batches::next)
      .def("size", &data::Batches::size)
      .def("epoch", &data::Batches::epoch)
      .def("state_dict", &data::Batches::state_dict);
  define(module, "batches(arrays, batch_size, shuffle, seed, drop_last, device)", "",
         [](const Tensors& arrays, int64_t size, bool shuffle, uint64_t seed, bool drop_last,
            std::optional<Device> device) {
           return data::Batches(arrays, size, {shuffle, seed, drop_last, device});
         });
}

}  // namespace

void bind_training(nb::module_ module) {
  bind_schedules(module);
  bind_groups(module);
  bind_optimizer(module);
  bind_files(module);
  bind_batches(module);
}

}  // namespace treadle::python
