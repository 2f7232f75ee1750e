#pragma once

#include "core/rows.h"
#include "treadle/tensor.h"

namespace treadle {

// An activation on its own, for where no product comes just before it.
Tensor activate(const Tensor& x, Activation activation);

}  // namespace treadle
