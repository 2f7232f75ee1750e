#include "backends/cpu/programs/one_element.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/element_reader.h"
#include "backends/cpu/programs/step.h"

namespace treadle::cpu::programs {

bool run_on_one_element(const Program& program, Inputs inputs, Outputs outputs) {
  constexpr int most = 8;  // instructions
  if (program.code.size() > most || program.results.size() != 1 ||
      program.reduction != Reduction::none ||
      std::ranges::any_of(program.shape, [](int64_t size) { return size != 1; })) {
    return false;
  }
  alignas(64) float cells[most][granule];
  Stream streams[most];
  const auto count = static_cast<uint16_t>(program.code.size());
  for (uint16_t index = 0; index < count; ++index) {
    const auto& [opcode, dtype, operands, immediate] = program.code[index];
    if (dtype != DType::float32) return false;
    streams[index] = {reinterpret_cast<std::byte*>(cells[index]), 0};
    if (opcode == Opcode::load || opcode == Opcode::constant) {
      const float value = opcode == Opcode::load
                              ? read_unaligned<float>(inputs[immediate].data(), 0)
                              : static_cast<float>(std::bit_cast<double>(immediate));
      std::fill_n(cells[index], granule, value);
      continue;
    }
    const Kernel kernel = vector_kernel(opcode);
    if (kernel == nullptr) return false;
    kernel({kernel, index, {operands[0], operands[1], operands[2]}}, streams, granule);
  }
  std::memcpy(outputs[0].data(), cells[program.results[0]], sizeof(float));
  return true;
}

}  // namespace treadle::cpu::programs
