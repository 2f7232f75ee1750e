#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/awq.h"
#include "models/ctranslate2/stored_model.h"

namespace treadle::ctranslate2 {

// A variable's shape, which for AWQ's packed levels is that of the matrix that they stand for.
Shape shape_of(const StoredModel& stored, const std::string& name);
// The same, of a variable that must be a matrix, with sizes from 1 to `max_config_size`.
Shape matrix_shape(const StoredModel& stored, const std::string& name);

// A variable of any dtype, as rows of real numbers: one for each index of its first axis, or one in
// all for a vector.
class StoredMatrix {
 public:
  StoredMatrix(const StoredModel& stored, const std::string& name);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  // Any number of threads may call it.
  void read_row(int64_t row, float* values) const;
  void done_reading() const;

 private:
  void read_scales(const ModelFile& file, const std::string& name);

  Tensor data_;
  std::optional<AwqMatrix> awq_;
  int64_t rows_ = 1;
  int64_t columns_ = 0;
  std::vector<float> scales_;  // what integers were multiplied by: for each row, or for all
};

}  // namespace treadle::ctranslate2
