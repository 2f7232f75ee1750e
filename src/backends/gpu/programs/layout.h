#pragma once

// A program as its kernels' arguments and grid, which are the same for both routes.

#include "backends/common/program_loops.h"
#include "backends/gpu/programs/args.h"
#include "core/gpu/queue.h"

namespace treadle::gpu::programs {

struct Layout {
  // Reads the operands' strides, and takes their memory to start at address 0.
  Layout(const Program& program, Inputs inputs, Outputs outputs, const DeviceFacts& facts);

  void point_to(Inputs inputs, Outputs outputs);
  // With a generated kernel, or if that is null the interpreter.
  void launch(Queue& queue, Kernel generated);

  ProgramArgs args{};
  program_loops::Loaded loaded;
  Launch grid;
  bool wide = false;  // whether a position or an offset may need more than 32 bits
};

int generated_args_bytes(const Listing& listing);

}  // namespace treadle::gpu::programs
