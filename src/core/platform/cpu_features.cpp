#include "core/platform/cpu_features.h"

#include <atomic>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace treadle::platform {
namespace {

[[maybe_unused]] bool has_bit(uint64_t bits, int index) {
  return (bits >> index & 1) != 0;
}

#if defined(__x86_64__) && defined(__linux__)

// Headers older than Linux 5.16 lack these.
constexpr long get_supported_states = 0x1021;  // ARCH_GET_XCOMP_SUPP
constexpr long request_state = 0x1023;         // ARCH_REQ_XCOMP_PERM
constexpr long tile_data_state = 18;

bool system_supports_amx() {
  uint64_t states = 0;
  return syscall(SYS_arch_prctl, get_supported_states, &states) == 0 &&
         has_bit(states, tile_data_state);
}

bool system_grants_amx() {
  return syscall(SYS_arch_prctl, request_state, tile_data_state) == 0;
}

#else

[[maybe_unused]] bool system_supports_amx() {
  return false;
}

bool system_grants_amx() {
  return false;
}

#endif

#if defined(__x86_64__)

struct CpuidLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// All zeros where the CPU lacks the leaf.
CpuidLeaf cpuid(unsigned leaf, unsigned subleaf) {
  CpuidLeaf result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

#endif

}  // namespace

CpuFeatures cpu_features() {
  CpuFeatures features;
#if defined(__x86_64__)
  // The builtin also checks that the system saves the registers, but older Clang knows few names.
  const bool f16c = has_bit(cpuid(1, 0).ecx, 29);
  const CpuidLeaf extended = cpuid(7, 0);
  const bool amx_tile = has_bit(extended.edx, 24);
  const bool amx_int8 = has_bit(extended.edx, 25);
  features.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && f16c;
  features.avx_vnni = features.avx2 && extended.eax >= 1 && has_bit(cpuid(7, 1).eax, 4);
  features.avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
  features.avx512_vnni = features.avx512 && __builtin_cpu_supports("avx512vnni");
  features.amx = features.avx512_vnni && amx_tile && amx_int8 && system_supports_amx();
#elif defined(__aarch64__) && defined(__linux__)
  features.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  features.neon_i8mm = features.neon_dot && has_bit(getauxval(AT_HWCAP2), 13);  // HWCAP2_I8MM
#elif defined(__aarch64__) && defined(__APPLE__)
  int i8mm = 0;
  size_t size = sizeof i8mm;
  sysctlbyname("hw.optional.arm.FEAT_I8MM", &i8mm, &size, nullptr, 0);
  features.neon_dot = true;
  features.neon_i8mm = i8mm != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  features.neon_dot = true;
#endif
  return features;
}

bool request_amx() {
  // Asking twice is harmless, so there is no lock that a fork could leave held.
  enum class Answer { none, granted, refused };
  static std::atomic<Answer> answer = Answer::none;
  if (answer == Answer::none) answer = system_grants_amx() ? Answer::granted : Answer::refused;
  return answer == Answer::granted;
}

}  // namespace treadle::platform
