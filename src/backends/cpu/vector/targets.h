#pragma once

// Include this before Highway. It leaves one target for each of Treadle's instruction sets, which
// keeps builds short, and none with sizeless vectors, which can't form register tiles.

#include <hwy/detect_compiler_arch.h>

#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSSE3)
#elif defined(__aarch64__)
#define HWY_COMPILE_ONLY_STATIC
#else
#define HWY_COMPILE_ONLY_SCALAR
#endif
