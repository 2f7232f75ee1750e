#include "backends/program_kernels.h"

#include <optional>

#include "backends/cpu/lasting.h"
#include "backends/cpu/programs/execute.h"
#include "backends/cpu/programs/jit.h"
#include "backends/cpu/programs/one_element.h"
#include "backends/cpu/programs/reduce.h"
#include "core/layout.h"

namespace treadle::cpu::programs {
namespace {

// A program with its loops chosen.
class Prepared final : public BoundProgram {
 public:
  Prepared(const Program& program, Inputs inputs, Outputs outputs)
      : reduction_(program.reduction), count_(count_of(program.shape)), schedule_(program, inputs) {
    if (count_ == 0 || (count_ == 1 && reduction_ == Reduction::none)) return;
    schedule_.assign_slots();
    nest_.emplace(program, schedule_, inputs, outputs);
  }

  void compile() {
    if (nest_) code_ = compile_steps(schedule_);
  }

  void run(Inputs inputs, Outputs outputs) const override {
    if (nest_) return execute(schedule_, *nest_, reduction_, inputs, outputs);
    if (count_ == 1) return execute_once(schedule_, inputs, outputs);
    if (reduction_ != Reduction::none) fill_with_empty_total(reduction_, outputs.back());
  }

  std::string_view engine() const override {
    return code_.empty() ? "interpreted" : "machine code";
  }

 private:
  Reduction reduction_;
  int64_t count_;
  Schedule schedule_;
  std::optional<Nest> nest_;
  std::vector<MachineCode> code_;
};

class CpuProgramKernels final : public ProgramKernels {
 public:
  void run(const Program& program, Inputs inputs, Outputs outputs) const override {
    if (run_on_one_element(program, inputs, outputs)) return;
    Prepared(program, inputs, outputs).run(inputs, outputs);
  }

  std::unique_ptr<BoundProgram> bind(const Program& program, Inputs inputs,
                                     Outputs outputs) const override {
    auto prepared = std::make_unique<Prepared>(program, inputs, outputs);
    prepared->compile();
    return prepared;
  }
};

}  // namespace
}  // namespace treadle::cpu::programs

namespace treadle {

const ProgramKernels& ProgramKernels::on_cpu() {
  return cpu::lasting<cpu::programs::CpuProgramKernels>();
}

}  // namespace treadle
