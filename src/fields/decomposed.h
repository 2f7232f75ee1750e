#pragma once

// Fields written with ordinary ops: for higher derivatives, for float64, and for what a device has
// no kernel for. Inputs and results have a row for each sample.

#include "backends/field_kernels.h"

namespace treadle::fields {

// `parameters` are the encoding's own.
Tensor decomposed_encoding(const Architecture& field, const Tensor& inputs,
                           const Tensor& parameters);
// `weights` are the matrices' parameters. The products take that dtype, and the result has the
// columns'.
Tensor decomposed_network(const Architecture& field, const Tensor& columns, const Tensor& weights,
                          DType precision);
// `pdf` may be undefined.
Tensor decomposed_loss(Loss loss, const Tensor& outputs, const Tensor& targets, const Tensor& pdf);

}  // namespace treadle::fields
