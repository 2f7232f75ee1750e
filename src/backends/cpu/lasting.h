#pragma once

namespace treadle::cpu {

// The one `Kernels` of the CPU. It is never destroyed, since other threads may still be running
// when the process exits.
template <class Kernels>
const Kernels& lasting() {
  static const Kernels* const kernels = new Kernels;
  return *kernels;
}

}  // namespace treadle::cpu
