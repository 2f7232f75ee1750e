#pragma once

#include <string_view>

#include "treadle/losses.h"

namespace treadle::nn {

// Weighs and reduces the loss of each element.
Tensor reduced_loss(std::string_view op, const Tensor& losses, const LossOptions& options);

}  // namespace treadle::nn
