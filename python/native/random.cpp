#include "treadle/random.h"

#include "arrays.h"
#include "bindings.h"
#include "treadle/elementwise.h"
#include "treadle/error.h"
#include "treadle/values.h"

namespace treadle::python {
namespace {

using random::State;
using GivenState = std::optional<State>;
using GivenDevice = std::optional<Device>;

uint64_t seed_of(const Scalar& seed) {
  if (std::holds_alternative<double>(seed.value()) || seed.as<double>() < 0) {
    throw ArgumentError("a seed is an integer from 0 to 2**64 - 1, not " + to_string(seed));
  }
  return seed.as<uint64_t>();
}

// Calls `draw(state)`, without the GIL if there are many elements or they go to a GPU.
template <class Draw>
Tensor drawn(int64_t element_count, const GivenState& given, GivenDevice device, const Draw& draw) {
  const State& state = given ? *given : random::default_state();
  return run_sized(std::max(element_count, elements_in(device)), [&] { return draw(state); });
}

template <auto initialize>
Tensor kaiming(const Shape& shape, double gain, const std::string& fan, DType dtype,
               const GivenState& given, GivenDevice device) {
  if (fan != "in" && fan != "out") {
    throw ArgumentError("fan must be \"in\" or \"out\", not \"" + fan + "\"");
  }
  const random::KaimingOptions options{gain, fan == "in" ? random::Fan::in : random::Fan::out,
                                       dtype, device.value_or(Device())};
  return drawn(elements_in(shape), given, device,
               [&](const State& state) { return initialize(shape, options, state); });
}

template <auto initialize>
Tensor xavier(const Shape& shape, double gain, DType dtype, const GivenState& given,
              GivenDevice device) {
  return drawn(elements_in(shape), given, device, [&](const State& state) {
    return initialize(shape, {gain, dtype, device.value_or(Device())}, state);
  });
}

template <auto distribution, class Number>
Tensor with_two_numbers(const Shape& shape, Number first, Number second, DType dtype,
                        const GivenState& given, GivenDevice device) {
  return drawn(elements_in(shape), given, device, [&](const State& state) {
    return distribution(shape, first, second, dtype, state, device.value_or(Device()));
  });
}

void bind_state(nb::module_& module) {
  nb::class_<State> type(module, "State", "A stream of draws, apart from the default one.");
  type.def(
      "__init__", [](State* self, const Scalar& seed) { new (self) State(seed_of(seed)); },
      nb::arg("seed"));
  define(type, "seed(self, seed)", "Starts again from a seed.",
         [](const State& self, const Scalar& seed) { self.seed(seed_of(seed)); });
  define(type, "get_state(self)", "A copy of the seed and the number of draws since, as uint64.",
         [](const State& self) { return copy(self.tensor()); });
  define(type, "set_state(self, saved)", "Goes on from what get_state returned.",
         [](const State& self, const Tensor& saved) { self.restore(saved); });
  define(module, "default_state()", "The state that is used where none is given.",
         [] { return State(random::default_state()); });
}

}  // namespace

void bind_random(nb::module_ module) {
  bind_state(module);
  define(module, "uniform(shape, low=0.0, high=1.0, *, dtype='float32', state=None, device=None)",
         "Numbers from low up to but not including high.",
         with_two_numbers<random::uniform, double>);
  define(module, "normal(shape, mean=0.0, std=1.0, *, dtype='float32', state=None, device=None)",
         "Normally distributed numbers.", with_two_numbers<random::normal, double>);
  define(module, "randint(shape, low, high, *, dtype='int64', state=None, device=None)",
         "Integers from low up to but not including high.",
         with_two_numbers<random::randint, int64_t>);
  define(module, "bernoulli(shape, p=0.5, *, state=None, device=None)",
         "Bools that are true with probability p: a number, or an array that broadcasts.",
         [](const Shape& shape, Operand p, const GivenState& given, GivenDevice device) {
           if (!device && p.tensor() != nullptr) device = p.tensor()->device();
           return drawn(elements_in(shape), given, device, [&](const State& state) {
             return random::bernoulli(shape, p, state, device);
           });
         });
  define(module, "permutation(x, /, axis=0, *, state=None, device=None)",
         "An array shuffled along an axis; or, given a count, the integers below it, shuffled.",
         [](Operand x, int axis, const GivenState& given, GivenDevice device) {
           if (const Tensor* array = x.tensor()) {
             return drawn(elements_in(*array), given, device, [&](const State& state) {
               return random::permutation(to_device(*array, device.value_or(array->device())), axis,
                                          state);
             });
           }
           const auto* count = std::get_if<int64_t>(&x.scalar().value());
           if (count == nullptr) {
             throw ArgumentError("permutation: the count can't be " + to_string(x.scalar()));
           }
           return drawn(*count, given, device, [&](const State& state) {
             return random::permutation(*count, state, device.value_or(Device()));
           });
         });
  define(module, "categorical(logits, axis=-1, *, state=None)",
         "For each vector along the axis, a position drawn with the probabilities of its softmax.",
         [](const Tensor& logits, int axis, const GivenState& given) {
           return drawn(elements_in(logits), given, {}, [&](const State& state) {
             return random::categorical(logits, axis, state);
           });
         });
  define(module,
         "kaiming_uniform(shape, *, gain=1.4142135623730951, fan='in', dtype='float32', "
         "state=None, device=None)",
         "Uniform weights [outputs, inputs, ...] with variance gain**2 / fan.",
         kaiming<random::kaiming_uniform>);
  define(module,
         "kaiming_normal(shape, *, gain=1.4142135623730951, fan='in', dtype='float32', state=None, "
         "device=None)",
         "Normal weights [outputs, inputs, ...] with variance gain**2 / fan.",
         kaiming<random::kaiming_normal>);
  define(module, "xavier_uniform(shape, *, gain=1.0, dtype='float32', state=None, device=None)",
         "Uniform weights [outputs, inputs, ...] with variance 2 gain**2 / (fan in + fan out).",
         xavier<random::xavier_uniform>);
  define(module, "xavier_normal(shape, *, gain=1.0, dtype='float32', state=None, device=None)",
         "Normal weights [outputs, inputs, ...] with variance 2 gain**2 / (fan in + fan out).",
         xavier<random::xavier_normal>);
}

}  // namespace treadle::python
