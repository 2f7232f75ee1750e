#pragma once

// Matrices that AWQ has quantized to 4 bits: a weight is (level − zero) × scale, and each group of
// an output's consecutive inputs has one zero and one scale.

#include <cstdint>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle {

// An int32 holds eight levels or zeros.
//         levels                 zeros                  scales
//   gemm  [inputs, outputs / 8]  [groups, outputs / 8]  [groups, outputs]
//   gemv  [outputs, inputs / 8]  [outputs, groups / 8]  [outputs, groups], which may be padded
enum class AwqLayout : uint8_t { gemm, gemv };

struct AwqSettings {
  AwqLayout layout = AwqLayout::gemm;
  int64_t group_size = 128;  // -1 for all the inputs
};

// Contiguous views of a file, with any alignment.
struct AwqTensors {
  Tensor levels;
  Tensor zeros;
  Tensor scales;
};

class AwqMatrix {
 public:
  // Tensors that don't fit each other or the settings are a FormatError, which starts with
  // `subject`.
  AwqMatrix(AwqTensors tensors, AwqSettings settings, std::string_view subject);

  int64_t outputs() const { return outputs_; }
  int64_t inputs() const { return inputs_; }
  // Writes one output's weights. Any number of threads may call it.
  void read_row(int64_t output, float* weights) const;
  // Gives the file's pages back.
  void done_reading() const;
  // As float32 [outputs, inputs].
  Tensor unpack() const;

 private:
  AwqTensors tensors_;
  AwqLayout layout_;
  Tensor scales_;  // in float32
  int64_t outputs_ = 0;
  int64_t inputs_ = 0;
  int64_t group_size_ = 0;
};

}  // namespace treadle
