#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/cpu/products/general.h"
#include "backends/cpu/products/products.h"

namespace treadle::cpu {

struct Isa {
  std::string_view name;
  const ProductKernels* products = nullptr;
  const GeneralKernels* general = nullptr;
  int64_t disabled_highway_targets = 0;
  bool converts_float16 = true;
};

// The instruction sets that this CPU runs, best first.
const std::vector<Isa>& available_isas();

// The best one, or the one that TREADLE_CPU_ISA names.
const Isa& active_isa();

// For tests. No kernel may be running, and `isa` must outlive its use.
void use_isa(const Isa& isa);

}  // namespace treadle::cpu
