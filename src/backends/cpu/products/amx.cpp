#if defined(TREADLE_BUILDS_AMX)

#include "backends/cpu/products/amx.h"

#include <immintrin.h>

#include "backends/cpu/products/avx512.h"
#include "core/platform/cpu_features.h"

namespace treadle::cpu {
namespace {

// Not the intrinsics: GCC 12's don't declare all the memory that they read, so it may drop or delay
// the stores before them, and they take a register's number only as a literal.
struct Amx {
  static bool permitted() { return platform::request_amx(); }
  static void configure(const AmxConfiguration& from) { asm volatile("ldtilecfg %0" ::"m"(from)); }
  static void store_configuration(AmxConfiguration& to) { asm volatile("sttilecfg %0" : "=m"(to)); }
  static void release() { asm volatile("tilerelease"); }

  template <int Register>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" ::"i"(Register));
  }
  template <int Register>
  static void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(Register)
                 : "memory");
  }
  template <int Register>
  static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(Register) : "memory");
  }
  // The inputs are unsigned and the weights signed.
  template <int Sums, int Inputs, int Weights>
  static void dot_add() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sums), "i"(Inputs), "i"(Weights));
  }
};

}  // namespace

constinit const ProductKernels amx_products = amx_kernels<Avx512<true>, Amx>();

}  // namespace treadle::cpu

#endif
