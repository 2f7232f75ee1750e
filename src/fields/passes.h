#pragma once

// A field's ops, on its kernels where the device has them. Operands have been checked: they share a
// device and a dtype, float32 or float64, and all but the parameters are [samples, dims].

#include <memory>

#include "backends/field_kernels.h"
#include "treadle/fields.h"

namespace treadle::fields {

using ArchitecturePointer = std::shared_ptr<const Architecture>;

Tensor evaluate(const ArchitecturePointer& field, const Tensor& inputs, const Tensor& parameters);

Gradients pull_back(const ArchitecturePointer& field, const Tensor& inputs,
                    const Tensor& parameters, const Tensor& output_gradients, Wanted wanted);

struct LossAndGradients {
  Tensor loss;
  Gradients gradients;
};

// With no history. `pdf` may be undefined.
LossAndGradients fit(const ArchitecturePointer& field, Loss loss, const Tensor& inputs,
                     const Tensor& parameters, const Tensor& targets, const Tensor& pdf,
                     Wanted wanted);

// `x` as [samples, dims], or an error that names its role.
Tensor rows_of(const Tensor& x, int64_t dims, DType dtype, std::string_view role);
// Rows as they were before that, with their own width.
Tensor shaped_like(const Tensor& rows, const Tensor& x);
// Throws unless both have the same axes before their last.
void require_same_samples(const Tensor& inputs, const Tensor& other, std::string_view role);

}  // namespace treadle::fields
