#pragma once

#include <memory>
#include <string_view>

#include "core/op.h"
#include "core/program.h"

namespace treadle {

// A program made ready for the strides of its operands.
class BoundProgram {
 public:
  virtual ~BoundProgram() = default;

  // The operands differ from those that it was bound to in their addresses alone.
  virtual void run(Inputs inputs, Outputs outputs) const = 0;
  // For printed plans: "interpreted" or "machine code".
  virtual std::string_view engine() const = 0;
};

// Both routes here give the same bits, whatever the number of threads.
class ProgramKernels {
 public:
  static const ProgramKernels& on_cpu();
  static const ProgramKernels& on_gpu(Device device);
  virtual ~ProgramKernels() = default;

  // For eager ops: sets up quickly, and uses no heap unless it reduces a large input.
  virtual void run(const Program& program, Inputs inputs, Outputs outputs) const = 0;
  // For plans. The operands have no memory yet.
  virtual std::unique_ptr<BoundProgram> bind(const Program& program, Inputs inputs,
                                             Outputs outputs) const = 0;
};

}  // namespace treadle
