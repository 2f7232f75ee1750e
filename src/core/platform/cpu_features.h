#pragma once

namespace treadle::platform {

// What both the CPU and the operating system support.
struct CpuFeatures {
  bool avx2 = false;  // with FMA and F16C
  bool avx_vnni = false;
  bool avx512 = false;  // F and BW
  bool avx512_vnni = false;
  bool amx = false;  // for int8, with AVX-512 VNNI; its use needs `request_amx`
  bool neon_dot = false;
  bool neon_i8mm = false;  // with the dot products
};

CpuFeatures cpu_features();

// Whether the process may use AMX's registers. The first call asks Linux, which refuses if a thread
// has a signal stack too small for them, and after agreeing rejects such stacks. The permission
// covers every thread, and forked children.
bool request_amx();

}  // namespace treadle::platform
