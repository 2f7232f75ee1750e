#include "treadle/random.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "backends/backends.h"
#include "backends/random_kernels.h"
#include "core/float16.h"
#include "core/storage.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "ops/selection.h"
#include "treadle/autograd.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/sorting.h"
#include "treadle/values.h"

namespace treadle::random {
namespace {

struct DrawParameters {
  Shape shape;
  DType dtype = DType::float32;  // chooses the kernel
  Device device;
  int64_t low = 0;
  uint64_t range = 0;  // for bools, the threshold

  bool operator==(const DrawParameters&) const = default;
};

// A pure function of its input: the state as it was before the draw, which is on the CPU.
struct Draw final : ValueOp<Draw, DrawParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override { return "random"; }
  OutputTypes check(Inputs /*inputs*/) const override { return TensorType{shape, dtype}; }
  Device device_for(Inputs /*inputs*/) const override { return device; }
  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const RandomKernels& kernels = kernels_of<RandomKernels>(backend);
    if (dtype == DType::boolean) return kernels.coins(inputs[0], range, outputs[0]);
    if (dtype == DType::int64) return kernels.integers(inputs[0], low, range, outputs[0]);
    kernels.fractions(inputs[0], outputs[0]);
  }
};

Tensor state_tensor(uint64_t seed, uint64_t draws) {
  return from_values(std::vector{seed, draws}, {2});
}

// Counts a draw, and returns the state before it.
Tensor advance(const Tensor& state) {
  if (is_recording()) {
    Tensor before = copy(state);
    Tensor draws = select(state, 0, 1);
    draws += 1;
    return before;
  }
  uint64_t* words = state.data<uint64_t>();
  state.storage()->note_write();
  return state_tensor(words[0], __atomic_fetch_add(&words[1], 1, __ATOMIC_RELAXED));
}

Tensor draw(const DrawParameters& parameters, const State& state) {
  // So that a bad shape or device leaves the state alone.
  bytes_of(parameters.shape, parameters.dtype);
  backend_for(parameters.device);
  return dispatch(Draw(parameters), {advance(state.tensor())});
}

// The dtype in which numbers of a floating-point dtype are computed.
DType working_dtype(std::string_view op, DType dtype) {
  if (!is_floating(dtype)) fail<DTypeError>("{}: needs a floating-point dtype, not {}", op, dtype);
  return dtype == DType::float64 ? dtype : DType::float32;
}

// The fan is a weighted mean of the inputs' and the outputs'.
double initial_deviation(std::string_view op, const Shape& shape, double gain,
                         double inputs_share) {
  if (shape.rank() < 2) {
    fail<ArgumentError>("{}: the shape must be [outputs, inputs, ...], not {}", op, shape);
  }
  if (!std::isfinite(gain) || gain < 0) fail<ArgumentError>("{}: gain can't be {}", op, gain);
  double fan = inputs_share * static_cast<double>(shape[1]) +
               (1 - inputs_share) * static_cast<double>(shape[0]);
  for (int axis = 2; axis < shape.rank(); ++axis) fan *= static_cast<double>(shape[axis]);
  return gain / std::sqrt(std::max(fan, 1.0));
}

Tensor centred_uniform(const Shape& shape, double deviation, DType dtype, const State& state,
                       Device device) {
  const double bound = std::numbers::sqrt3 * deviation;
  return uniform(shape, -bound, bound, dtype, state, device);
}

}  // namespace

// Never recorded, since the first use of the default state may be inside a recording.
State::State() : tensor_(Tensor::zeros({2}, DType::uint64)) {}

State::State(uint64_t seed) : tensor_(state_tensor(seed, 0)) {}

void State::seed(uint64_t seed) const {
  restore(state_tensor(seed, 0));
}

void State::restore(const Tensor& saved) const {
  require_defined(saved, "restore");
  if (saved.dtype() != tensor_.dtype() || saved.shape() != tensor_.shape()) {
    fail<ArgumentError>("restore: a random state is {}, not {}", describe(tensor_),
                        describe(saved));
  }
  assign(Tensor(tensor_), to_device(saved, {}));
}

const State& default_state() {
  static const State* const state = new State;  // other threads may draw while the process exits
  return *state;
}

void seed(uint64_t seed) {
  default_state().seed(seed);
}

Tensor uniform(const Shape& shape, double low, double high, DType dtype, const State& state,
               Device device) {
  const DType working = working_dtype("uniform", dtype);
  const double largest = working == DType::float32 ? FLT_MAX : DBL_MAX;
  const double bound = dtype == DType::float16 ? largest_float16 : largest;
  if (!(low <= high) || !(high - low <= largest) || std::max(high, -low) > bound) {
    fail<ArgumentError>("uniform: can't draw {} from {} up to {}", dtype, low, high);
  }
  Tensor fractions = draw({shape, working, device}, state);
  if (low == 0 && high == 1 && dtype == working) return fractions;
  // Rounding may reach `high`.
  const Tensor highest = nextafter(full({}, high, dtype, device), low);
  return minimum(astype(fractions * (high - low) + low, dtype), highest);
}

// Box and Muller's method: each pair of fractions gives a point, whose coordinates are two results.
Tensor normal(const Shape& shape, double mean, double stddev, DType dtype, const State& state,
              Device device) {
  const DType working = working_dtype("normal", dtype);
  if (!std::isfinite(mean) || !std::isfinite(stddev) || stddev < 0) {
    fail<ArgumentError>("normal: can't draw with mean {} and stddev {}", mean, stddev);
  }
  const int64_t count = bytes_of(shape, dtype) / size_of(dtype);
  const Tensors fractions = unstack(draw({{2, (count + 1) / 2}, working, device}, state));
  const Tensor radius = sqrt(-2 * log(1 - fractions[0])) * stddev;
  const Tensor angle = fractions[1] * (2 * std::numbers::pi);
  Tensor values = slice(concat({radius * cos(angle), radius * sin(angle)}), 0, 0, count);
  if (mean != 0) values = values + mean;
  return astype(reshape(values, shape), dtype);
}

Tensor randint(const Shape& shape, int64_t low, int64_t high, DType dtype, const State& state,
               Device device) {
  if (!is_integer(dtype)) fail<DTypeError>("randint: needs an integer dtype, not {}", dtype);
  const int64_t bits = std::min<int64_t>(8 * size_of(dtype) - (is_unsigned(dtype) ? 0 : 1), 63);
  if (low >= high || low >> bits < (is_unsigned(dtype) ? 0 : -1) || (high - 1) >> bits > 0) {
    fail<ArgumentError>("randint: can't draw {} from {} up to {}", dtype, low, high);
  }
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return astype(draw({shape, DType::int64, device, low, range}, state), dtype);
}

Tensor bernoulli(const Shape& shape, Operand p, const State& state, std::optional<Device> device) {
  if (const Tensor* chances = p.tensor()) {
    require_defined(*chances, "bernoulli");
    if (broadcast_shapes(shape, chances->shape(), "bernoulli") != shape) {
      fail<ArgumentError>("bernoulli: p has shape {}, which doesn't broadcast to {}",
                          chances->shape(), shape);
    }
    const DType working = working_dtype("bernoulli", chances->dtype());
    const Tensor limits = to_device(*chances, device.value_or(chances->device()));
    return less(draw({shape, working, limits.device()}, state), limits);
  }
  const auto chance = p.scalar().as<double>();
  if (!(chance >= 0 && chance <= 1)) {
    fail<ArgumentError>("bernoulli: p must be from 0 to 1, not {}", chance);
  }
  const auto threshold = static_cast<uint64_t>(std::llround(chance * 0x1p32));
  return draw({.shape = shape,
               .dtype = DType::boolean,
               .device = device.value_or(Device()),
               .range = threshold},
              state);
}

Tensor permutation(int64_t count, const State& state, Device device) {
  if (count < 0) fail<ArgumentError>("permutation: the count can't be {}", count);
  return argsort(draw({{count}, DType::float64, device}, state));
}

Tensor permutation(const Tensor& x, int axis, const State& state) {
  require_defined(x, "permutation");
  const int64_t count = x.size(checked_axis(axis, x.rank(), "permutation"));
  return take(x, permutation(count, state, x.device()), axis, unchecked_indices);
}

// The largest logit after Gumbel noise is added.
Tensor categorical(const Tensor& logits, int axis, const State& state) {
  require_defined(logits, "categorical");
  const DType working = working_dtype("categorical", logits.dtype());
  if (logits.size(checked_axis(axis, logits.rank(), "categorical")) == 0) {
    fail<ArgumentError>("categorical: axis {} of shape {} is empty", axis, logits.shape());
  }
  // Kept above zero, so that the noise is finite and can't undo a mask of -infinity.
  const double least = working == DType::float32 ? 0x1p-25 : 0x1p-54;
  const Tensor fractions = maximum(draw({logits.shape(), working, logits.device()}, state), least);
  return argmax(stop_gradient(logits) - log(-log(fractions)), {.axis = axis});
}

Tensor kaiming_uniform(const Shape& shape, const KaimingOptions& options, const State& state) {
  const double deviation =
      initial_deviation("kaiming_uniform", shape, options.gain, options.fan == Fan::in ? 1 : 0);
  return centred_uniform(shape, deviation, options.dtype, state, options.device);
}

Tensor kaiming_normal(const Shape& shape, const KaimingOptions& options, const State& state) {
  const double deviation =
      initial_deviation("kaiming_normal", shape, options.gain, options.fan == Fan::in ? 1 : 0);
  return normal(shape, 0, deviation, options.dtype, state, options.device);
}

Tensor xavier_uniform(const Shape& shape, const XavierOptions& options, const State& state) {
  const double deviation = initial_deviation("xavier_uniform", shape, options.gain, 0.5);
  return centred_uniform(shape, deviation, options.dtype, state, options.device);
}

Tensor xavier_normal(const Shape& shape, const XavierOptions& options, const State& state) {
  const double deviation = initial_deviation("xavier_normal", shape, options.gain, 0.5);
  return normal(shape, 0, deviation, options.dtype, state, options.device);
}

}  // namespace treadle::random
