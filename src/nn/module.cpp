#include "treadle/module.h"

#include <algorithm>
#include <set>

#include "nn/state.h"
#include "ops/checks.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle::nn {
namespace {

// Equal for the copies of one parameter, or of one tensor with no history.
auto identity_of(const Tensor& tensor) {
  return std::tuple(tensor.history().node.get(), tensor.storage().get(), tensor.byte_offset(),
                    to_string(tensor.shape()) + to_string(tensor.strides()));
}

using Identity = decltype(identity_of(Tensor()));

// Names some of those that `state` has and `other` lacks. Empty if there are none.
std::string names_beyond(const NamedTensors& state, const NamedTensors& other,
                         std::string_view heading) {
  constexpr int most_shown = 8;
  std::string names;
  int64_t count = 0;
  for (const auto& [name, tensor] : state) {
    if (other.contains(name) || ++count > most_shown) continue;
    names += fmt::format("{}\"{}\"", count == 1 ? heading : ", ", name);
  }
  return count > most_shown ? fmt::format("{} and {} more", names, count - most_shown) : names;
}

}  // namespace

Members::Members(Module& root) : modules_{&root} {
  root.list(*this);
}

void Members::parameter(std::string_view name, Tensor& tensor) {
  if (tensor.defined()) entries_.push_back({prefix_ + std::string(name), &tensor, true});
}

void Members::buffer(std::string_view name, Tensor& tensor) {
  if (tensor.defined()) entries_.push_back({prefix_ + std::string(name), &tensor, false});
}

void Members::module(std::string_view name, Module& child) {
  const size_t length = prefix_.size();
  prefix_.append(name).push_back('.');
  modules_.push_back(&child);
  child.list(*this);
  prefix_.resize(length);
}

NamedParameters Module::named_parameters() {
  const Members members(*this);
  NamedParameters named;
  std::set<Identity> seen;
  for (const Members::Entry& entry : members.entries_) {
    if (entry.is_parameter && seen.insert(identity_of(*entry.tensor)).second) {
      named.emplace_back(entry.name, *entry.tensor);
    }
  }
  return named;
}

Tensors Module::parameters() {
  Tensors tensors;
  for (auto& [name, tensor] : named_parameters()) tensors.push_back(std::move(tensor));
  return tensors;
}

NamedTensors Module::state_dict() {
  const Members members(*this);
  NamedTensors state;
  for (const Members::Entry& entry : members.entries_) {
    if (!state.emplace(entry.name, stop_gradient(*entry.tensor)).second) {
      fail<ArgumentError>("state_dict: the module lists \"{}\" twice", entry.name);
    }
  }
  return state;
}

void Module::load_state_dict(const NamedTensors& state, bool strict) {
  load_state(state_dict(), state, strict);
}

void Module::train(bool mode) {
  const Members members(*this);
  for (Module* each : members.modules_) each->training_ = mode;
}

void Module::to(DType dtype) {
  replace_state([&](const Tensor& tensor) { return converted_state(tensor, dtype); });
}

void Module::to_device(Device device) {
  replace_state([&](const Tensor& tensor) { return moved_state(tensor, device); });
}

void Module::replace_state(const std::function<Tensor(const Tensor&)>& change) {
  const Members members(*this);
  // The old tensors are held, so that no new one takes an old one's identity.
  std::map<Identity, std::pair<Tensor, Tensor>> replaced;
  for (const Members::Entry& entry : members.entries_) {
    Tensor& tensor = *entry.tensor;
    auto& [old, converted] = replaced[identity_of(tensor)];
    if (!old.defined()) {
      old = tensor;
      converted = change(tensor);
    }
    tensor = converted;
  }
}

void Module::zero_grad() {
  const Members members(*this);
  for (const Members::Entry& entry : members.entries_) {
    if (entry.is_parameter && requires_grad(*entry.tensor)) set_grad(*entry.tensor, {});
  }
}

void Sequential::list(Members& members) {
  for (size_t i = 0; i < layers.size(); ++i) members.module(std::to_string(i), *layers[i]);
}

Tensor Sequential::forward(const Tensor& x) {
  Tensor result = x;
  for (const auto& layer : layers) result = layer->forward(result);
  return result;
}

void load_state(const NamedTensors& target, const NamedTensors& source, bool strict) {
  const std::string faults =
      names_beyond(target, source, "; missing: ") + names_beyond(source, target, "; unexpected: ");
  if (strict && !faults.empty()) {
    fail<ArgumentError>("load_state_dict: the names differ from the module's{}", faults);
  }
  std::vector<std::pair<Tensor, Tensor>> writes;
  for (const auto& [name, tensor] : target) {
    const auto found = source.find(name);
    if (found == source.end()) continue;
    const Tensor& value = found->second;
    if (!value.defined() || value.shape() != tensor.shape() ||
        is_floating(value.dtype()) != is_floating(tensor.dtype())) {
      fail<ArgumentError>("load_state_dict: \"{}\" is {}, but the module's is {}", name,
                          describe(value), describe(tensor));
    }
    writes.emplace_back(tensor, value);
  }
  const NoGrad no_grad;
  for (auto& [tensor, value] : writes) assign(tensor, to_device(value, tensor.device()));
}

}  // namespace treadle::nn
