#if defined(__aarch64__)

#include "backends/cpu/products/neon_dot.h"

namespace treadle::cpu {

const ProductKernels neon_dot_products = product_kernels<NeonDot>();
const GeneralKernels neon_general = general_kernels<NeonDot>();

}  // namespace treadle::cpu

#endif
