#pragma once

namespace treadle::platform {

// What both the CPU and the operating system support.
struct CpuFeatures {
  bool avx2 = false;    // with FMA and F16C
  bool avx512 = false;  // F and BW
  bool avx512_vnni = false;
  bool neon_dot = false;
};

CpuFeatures cpu_features();

}  // namespace treadle::platform
