#pragma once

// Neural fields: an encoding of a few coordinates, and a small network. Configs are JSON in
// tiny-cuda-nn's format, and parameters are one flat vector in its layout. See docs/fields.md.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "treadle/files.h"
#include "treadle/module.h"
#include "treadle/tensor.h"

// Internal: the engine's own, and free to change.
namespace treadle::fields {
struct Architecture;
}

#pragma GCC visibility push(default)
namespace treadle::fields {

struct Options {
  // What a network's products take on a GPU: float16 or float32. A CPU always uses float32.
  DType precision = DType::float16;
  // Makes a GPU's gradients the same on every run, as a CPU's always are. It is slower.
  bool deterministic = false;
  // Indexes grids as tiny-cuda-nn did before June 2025, unless a grid's config says otherwise.
  bool legacy_indexing = false;
};

struct Gradients {
  Tensor inputs;
  Tensor parameters;
};

struct Wanted {
  bool inputs = true;
  bool parameters = true;
};

// A function of inputs and parameters. It has no state, so any thread may use it.
class Field {
 public:
  // From an object with the keys "encoding" and "network".
  Field(int64_t input_dims, int64_t output_dims, std::string_view config,
        const Options& options = {});
  // An encoding alone, from its own object.
  static Field encoding(int64_t input_dims, std::string_view config, const Options& options = {});

  int64_t input_dims() const;
  int64_t output_dims() const;
  int64_t parameter_count() const;
  Tensor initial_parameters(uint64_t seed = 1337, Device device = {}) const;

  // From [..., input_dims] to [..., output_dims], with gradients of any order. The result is
  // float64 if the parameters are, and else float32.
  Tensor operator()(const Tensor& inputs, const Tensor& parameters) const;
  // What the outputs' gradients give those that are wanted, with no forward call before it.
  Gradients gradients(const Tensor& inputs, const Tensor& parameters,
                      const Tensor& output_gradients, Wanted wanted = {}) const;

  // The same field with zeros for each grid's levels from that share of them on.
  Field with_max_level(double share) const;

  // CUDA or HIP source that needs no header, and defines
  //   __device__ void NAME(const float* inputs, const float* parameters, float* outputs)
  // for one sample, in float32. Any thread of a kernel may call it by itself.
  std::string device_function(const std::string& name) const;

 private:
  friend class Trainer;
  explicit Field(std::shared_ptr<const Architecture> architecture);

  std::shared_ptr<const Architecture> architecture_;
};

// A field with its parameters.
class Layer : public nn::Layer {
 public:
  explicit Layer(Field of, uint64_t seed = 1337);

  void list(nn::Members& members) override { members.parameter("params", params); }
  Tensor forward(const Tensor& x) override { return field(x, params); }

  Field field;
  Tensor params;
};

// One of a config's losses, by its name: the mean over all elements. The divisor of a relative loss
// passes no gradient.
Tensor loss(std::string_view name, const Tensor& outputs, const Tensor& targets,
            const Tensor& pdf = {});

// Each is [..., dims], and is moved to the trainer's device.
struct Batch {
  Tensor inputs;
  Tensor targets;
  Tensor pdf;               // divides each term of the loss
  Tensor output_gradients;  // in place of the targets, for a loss of your own
  bool input_gradients = false;
};

struct BatchResult {
  Tensor loss;  // of no axes, if there were targets
  Tensor input_gradients;
};

struct TrainerOptions {
  Options field;
  uint64_t seed = 1337;
  Device device;
};

// A field, its parameters, a loss and an optimizer. Calls from several threads take turns.
class Trainer {
 public:
  // From an object with the keys "encoding", "network", "loss" and "optimizer".
  Trainer(int64_t input_dims, int64_t output_dims, std::string_view config,
          const TrainerOptions& options = {});
  // What `save` wrote. The file says how grids are indexed.
  static Trainer load(const std::filesystem::path& path, const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  // `accumulate`, and then `update`.
  BatchResult step(const Batch& batch);
  // Adds the batch's gradients to those since the last update.
  BatchResult accumulate(const Batch& batch);
  void update();

  // With the inference parameters.
  Tensor operator()(const Tensor& inputs) const;

  Field field() const;
  const std::string& config() const;
  // The trainer's own memory, which may be written.
  Tensor parameters() const;
  // Those, or their average, under an optimizer that keeps one.
  Tensor inference_parameters() const;
  int64_t update_count() const;
  void set_learning_rate(double rate);
  // See Field::with_max_level. It isn't saved.
  void set_max_level(double share);

  // A safetensors file with the config. With the optimizer's state, training goes on exactly.
  void save(const std::filesystem::path& path, bool with_optimizer = false,
            const Metadata& metadata = {}) const;
  // Takes the parameters of one of tiny-cuda-nn's snapshots, and Adam's state if it has that.
  void import_snapshot(const std::filesystem::path& path);

 private:
  struct [[gnu::visibility("hidden")]] State;
  explicit Trainer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace treadle::fields
#pragma GCC visibility pop
