#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "models/ctranslate2/stored_model.h"
#include "models/weights.h"

namespace treadle::ctranslate2 {

// Makes layers from a model.bin's variables, in whatever type they are stored. A variable that is
// missing, or has another shape than the one asked for, is a FormatError. A scope is a name without
// its "/weight", "/bias" or "/gamma".
class WeightReader {
 public:
  // Matrices of one shape that make one layer.
  struct Stacked {
    std::vector<std::string> scopes;
    int64_t outputs = 0;         // of each
    bool gated = false;          // for two
    std::vector<int32_t> order;  // the stored row for each of the first rows; the rest stay
  };

  WeightReader(const StoredModel& stored, LoadOptions options);

  const StoredModel& stored() const { return stored_; }
  Device device() const { return options_.device; }
  const ModelFile& file() const { return stored_.file; }
  WeightType type() const { return type_; }
  WeightType sensitive_type() const { return type_ == WeightType::int4 ? WeightType::int8 : type_; }

  // These read attributes as ModelFile's do, and note that they are honoured.
  std::optional<int64_t> integer(const std::string& name);
  std::optional<float> number(const std::string& name);
  bool flag(const std::string& name, bool fallback);

  // A float32 copy of any variable, with its scales divided out, on the CPU or the model's device.
  Tensor host_floats(const std::string& name, const Shape& shape);
  Tensor floats(const std::string& name, const Shape& shape);
  Tensor place(const Tensor& tensor) const;

  // Aliases of one matrix share its packed form.
  PackedWeight table(const std::string& scope, int64_t rows, int64_t width);
  // With a bias if the file has one.
  Linear linear(const std::string& scope, int64_t outputs, int64_t inputs, bool sensitive = false);
  Linear linear(const Stacked& parts, int64_t inputs, bool sensitive = false);
  // For conv1d, from filters stored as [outputs, channels, taps].
  Linear convolution(const std::string& scope, const Shape& shape, WeightType type);
  // A layer norm, or without a beta an RMS norm, with the config's epsilon. `order` is as for a
  // matrix's rows.
  Norm norm(const std::string& scope, int64_t width, std::span<const int32_t> order = {});
  std::optional<Norm> norm_if_present(const std::string& scope, int64_t width,
                                      std::span<const int32_t> order = {});

  // Throws an UnsupportedError that names a variable which nothing has read.
  void require_all_read() const;
  // Notes a variable that has no bearing on the results, or that was read elsewhere.
  void pass_over(const std::string& name) { read_.insert(name); }
  // Throws an UnsupportedError: `<origin>: "<name>" <complaint>`.
  [[noreturn]] void refuse(std::string_view name, std::string_view complaint) const;

 private:
  // A matrix's bytes and scales, the type that it is packed in, and the order of its rows.
  using PackingKey =
      std::tuple<std::vector<const std::byte*>, WeightType, bool, std::vector<int32_t>>;

  // Checks the variable's shape, and notes it and its scales as read.
  void claim(const std::string& name, const Shape& shape);
  // Counts elements that are about to be copied.
  void spend(int64_t elements);
  PackedWeight pack(const Stacked& parts, int64_t inputs, WeightType type);
  PackedWeight pack(const std::string& name, const PackedWeight& sizes,
                    FunctionRef<void(int64_t row, float* values)> read_row,
                    FunctionRef<void()> done_reading);
  Tensor bias(const Stacked& parts);

  const StoredModel& stored_;
  LoadOptions options_;
  WeightType type_;
  int64_t allowance_;
  std::set<std::string, std::less<>> read_;
  std::map<PackingKey, PackedWeight> packed_;
};

}  // namespace treadle::ctranslate2
