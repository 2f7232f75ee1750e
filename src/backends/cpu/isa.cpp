#include "backends/cpu/isa.h"

#include <hwy/targets.h>

#include <string>

#include "core/errors.h"
#include "core/platform/cpu_features.h"
#include "core/platform/environment.h"

namespace treadle::cpu {
namespace {

std::vector<Isa> detect_isas() {
  std::vector<Isa> isas;
  [[maybe_unused]] const platform::CpuFeatures cpu = platform::cpu_features();
#if defined(__x86_64__)
  // Highway gives better targets lower bits.
#if defined(TREADLE_BUILDS_AMX)
  if (cpu.amx) isas.push_back({"amx", &amx_products, &avx512_general});
#endif
  if (cpu.avx512_vnni) isas.push_back({"avx512_vnni", &avx512_vnni_products, &avx512_general});
  if (cpu.avx512) isas.push_back({"avx512", &avx512_products, &avx512_general});
#if defined(TREADLE_BUILDS_AVX_VNNI)
  if (cpu.avx_vnni) isas.push_back({"avx_vnni", &avx_vnni_products, &avx2_general, HWY_AVX2 - 1});
#endif
  if (cpu.avx2) isas.push_back({"avx2", &avx2_products, &avx2_general, HWY_AVX2 - 1});
  isas.push_back({"portable", &portable_products, &portable_general, HWY_SSE4 - 1, false});
#else
#if defined(TREADLE_BUILDS_NEON_I8MM)
  if (cpu.neon_i8mm) isas.push_back({"neon_i8mm", &neon_i8mm_products, &neon_general});
#endif
#if defined(__aarch64__)
  if (cpu.neon_dot) isas.push_back({"neon_dot", &neon_dot_products, &neon_general});
#endif
  isas.push_back({"portable", &portable_products, &portable_general, 0, false});
#endif
  return isas;
}

const Isa& requested_isa() {
  const std::string name = platform::environment_variable("TREADLE_CPU_ISA").value_or("");
  std::string names;
  for (const Isa& isa : available_isas()) {
    if (name.empty() || name == isa.name) return isa;
    names += (names.empty() ? "" : ", ") + std::string(isa.name);
  }
  fail<UnsupportedError>("TREADLE_CPU_ISA is \"{}\", but this CPU runs only: {}", name, names);
}

const Isa* activate(const Isa& isa) {
#if defined(__x86_64__)  // elsewhere Highway has one target
  hwy::DisableTargets(isa.disabled_highway_targets);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
#endif
  return &isa;
}

const Isa*& current_isa() {
  static const Isa* isa = activate(requested_isa());
  return isa;
}

}  // namespace

const std::vector<Isa>& available_isas() {
  static const auto* const isas = new std::vector<Isa>(detect_isas());
  return *isas;
}

const Isa& active_isa() {
  return *current_isa();
}

void use_isa(const Isa& isa) {
  const Isa*& current = current_isa();
  current = activate(isa);
}

}  // namespace treadle::cpu
