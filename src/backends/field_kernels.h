#pragma once

#include <string>
#include <vector>

#include "backends/field_formulas.h"
#include "treadle/tensor.h"

namespace treadle::fields {

// Row-major, from parameter `first` on.
struct Matrix {
  int rows = 0;
  int columns = 0;
  int64_t first = 0;
};

// An encoding, and the network that follows it, if any. Its parameters are one vector: the
// matrices, and then the encoding's.
struct Architecture {
  int input_dims = 0;
  int output_dims = 0;  // the last matrix may have more rows

  std::vector<Part> parts;
  int encoded_width = 0;  // the first columns
  int column_count = 0;   // with those that sums and products read
  int64_t encoding_parameters = 0;

  std::vector<Matrix> matrices;
  Activation activation = Activation::none;
  Activation output_activation = Activation::none;
  int64_t matrix_parameters = 0;

  // For GPUs.
  bool float16 = true;
  bool deterministic = false;

  int64_t parameter_count() const { return matrix_parameters + encoding_parameters; }
};

// What a pass computes: the outputs, or else the loss, if any, and these gradients.
struct Pass {
  bool backward = false;
  Loss loss = Loss::none;  // only with a network
  bool input_gradients = false;
  bool parameter_gradients = false;

  bool operator==(const Pass&) const = default;
};

// On a CPU, no result depends on the number of threads, and a sample's outputs depend on it alone.
class FieldKernels {
 public:
  static const FieldKernels& on_cpu();
  static const FieldKernels& on_gpu(Device device);
  virtual ~FieldKernels() = default;

  // Whether `run` takes such a pass. It may compile a kernel.
  virtual bool fuses(const Architecture& field, const Pass& pass) const = 0;
  // Of at least one sample.
  virtual void run(const Architecture& field, const Pass& pass, const PassArgs& args) const = 0;
};

// Self-contained CUDA or HIP source; see Field::device_function.
std::string device_function_source(const Architecture& field, const std::string& name);

}  // namespace treadle::fields
