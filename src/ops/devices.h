#pragma once

// Where ops cross between the host and a GPU.

#include <string_view>

#include "core/function_ref.h"
#include "core/op.h"

namespace treadle {

// Throws the error of `Op::device_for`, where no single op takes both.
void require_same_device(const Tensor& left, const Tensor& right, std::string_view op);

// Throws an OutOfMemoryError if the device has fewer bytes in all, so that it is found out before
// any is written. `subject` starts the message.
void require_memory(Device device, double bytes, std::string_view subject);

// Indices, labels and lengths may come from the CPU. Those on another GPU stay there, for the op
// that takes them to refuse.
Tensor indices_on(Device device, const Tensor& indices);

// For the `run` of an op that has only a CPU kernel. On a GPU, `work` gets contiguous copies of the
// inputs, and what it writes is copied to the outputs, which must be contiguous.
void run_on_host(Inputs inputs, Outputs outputs, FunctionRef<void(Inputs, Outputs)> work);

}  // namespace treadle
