#pragma once

// A module holds parameters, buffers and other modules as plain members, and lists them by name:
//
//   struct Net : nn::Layer {
//     nn::Linear hidden{784, 128};
//     nn::Linear output{128, 10};
//
//     void list(nn::Members& members) override {
//       members.module("hidden", hidden);
//       members.module("output", output);
//     }
//     Tensor forward(const Tensor& x) override { return output(relu(hidden(x))); }
//   };
//
// Like tensors, copies of a module share their parameters.

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::nn {

using NamedParameters = std::vector<std::pair<std::string, Tensor>>;

class Module;

// What `Module::list` tells of each member. Undefined tensors are skipped.
class Members {
 public:
  // A leaf, made by `treadle::parameter`. One that needs no gradient is frozen.
  void parameter(std::string_view name, Tensor& tensor);
  // State that is saved but not trained.
  void buffer(std::string_view name, Tensor& tensor);
  void module(std::string_view name, Module& child);

 private:
  friend class Module;
  struct Entry {
    std::string name;
    Tensor* tensor = nullptr;
    bool is_parameter = false;
  };

  explicit Members(Module& root);

  std::string prefix_;
  std::vector<Entry> entries_;
  std::vector<Module*> modules_;
};

class Module {
 public:
  virtual ~Module() = default;

  // In the order listed, with a shared parameter once. Names are paths, such as "hidden.weight".
  Tensors parameters();
  NamedParameters named_parameters();
  // Parameters and buffers under each of their names: their own memory, with no history.
  NamedTensors state_dict();
  // See `load_state`.
  void load_state_dict(const NamedTensors& state, bool strict = true);

  // These reach the modules within, too. A new module is training.
  void train(bool mode = true);
  void eval() { train(false); }
  bool training() const { return training_; }
  // Replaces floating-point parameters and buffers by converted ones, so call it before making an
  // optimizer or compiling.
  void to(DType dtype);
  // The same for moving them, whatever their dtypes.
  void to_device(Device device);
  void zero_grad();

  virtual void list(Members& /*members*/) {}

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

 private:
  void replace_state(const std::function<Tensor(const Tensor&)>& change);

  bool training_ = true;
};

// A module from one tensor to another.
class Layer : public Module {
 public:
  virtual Tensor forward(const Tensor& x) = 0;
  Tensor operator()(const Tensor& x) { return forward(x); }
};

// Applies layers in turn. They are named "0", "1" and so on.
class Sequential : public Layer {
 public:
  Sequential() = default;
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... each) : layers{std::make_shared<Layers>(std::move(each))...} {}

  void list(Members& members) override;
  Tensor forward(const Tensor& x) override;

  std::vector<std::shared_ptr<Layer>> layers;
};

// Copies each tensor of `source` into the memory of its namesake in `target`, converting its dtype
// and crossing devices. If shapes differ, or with `strict` if names do, it throws and writes
// nothing.
void load_state(const NamedTensors& target, const NamedTensors& source, bool strict = true);

}  // namespace treadle::nn
#pragma GCC visibility pop
