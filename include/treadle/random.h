#pragma once

// Seeded random numbers, from Philox 4x32-10. They depend on the seed and on the draws before them,
// and not on the number of threads or on whether the caller is compiled. A GPU draws the CPU's
// numbers, but rounds in its own way the logarithms and sines that some are made with.

#include <cstdint>
#include <optional>

#include "treadle/scalar.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::random {

// A stream of draws. Copies share it. Threads may draw from it at once, in no defined order, except
// in compiled functions, which then need a state for each thread.
class State {
 public:
  explicit State(uint64_t seed);

  void seed(uint64_t seed) const;
  // uint64 [2] on the CPU: the seed, and the number of draws since, on any device. This is the
  // state's own memory, so copy it for a checkpoint.
  const Tensor& tensor() const { return tensor_; }
  // Copies such a tensor in. Compiled functions that use this state go on from there.
  void restore(const Tensor& saved) const;

 private:
  friend const State& default_state();
  State();

  Tensor tensor_;
};

// The process's own, which starts from seed 0.
const State& default_state();
void seed(uint64_t seed);

// From `low` up to but not including `high`.
Tensor uniform(const Shape& shape, double low = 0, double high = 1, DType dtype = DType::float32,
               const State& state = default_state(), Device device = {});
Tensor normal(const Shape& shape, double mean = 0, double stddev = 1, DType dtype = DType::float32,
              const State& state = default_state(), Device device = {});
// From `low` up to but not including `high`.
Tensor randint(const Shape& shape, int64_t low, int64_t high, DType dtype = DType::int64,
               const State& state = default_state(), Device device = {});
// Bools that are true with probability `p`: a number, or a tensor that broadcasts to the shape.
// By default they lie on that tensor's device.
Tensor bernoulli(const Shape& shape, Operand p = 0.5, const State& state = default_state(),
                 std::optional<Device> device = {});

// The int64 numbers below `count`, shuffled.
Tensor permutation(int64_t count, const State& state = default_state(), Device device = {});
// `x`, shuffled along an axis.
Tensor permutation(const Tensor& x, int axis = 0, const State& state = default_state());
// For each vector along `axis`, an int64 position drawn with the probabilities of its softmax.
Tensor categorical(const Tensor& logits, int axis = -1, const State& state = default_state());

// Initial weights of shape [outputs, inputs, kernel...]. A fan is the number of outputs or of
// inputs, times the kernel's size.

enum class Fan : uint8_t { in, out };

struct KaimingOptions {
  double gain = 1.4142135623730951;  // for ReLU
  Fan fan = Fan::in;
  DType dtype = DType::float32;
  Device device;
};

// With variance gain² / fan.
Tensor kaiming_uniform(const Shape& shape, const KaimingOptions& options = {},
                       const State& state = default_state());
Tensor kaiming_normal(const Shape& shape, const KaimingOptions& options = {},
                      const State& state = default_state());

struct XavierOptions {
  double gain = 1;
  DType dtype = DType::float32;
  Device device;
};

// With variance 2 gain² / (fan in + fan out).
Tensor xavier_uniform(const Shape& shape, const XavierOptions& options = {},
                      const State& state = default_state());
Tensor xavier_normal(const Shape& shape, const XavierOptions& options = {},
                     const State& state = default_state());

}  // namespace treadle::random
#pragma GCC visibility pop
