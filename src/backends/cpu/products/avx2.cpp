#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/products/avx2.h"

namespace treadle::cpu {

const ProductKernels avx2_products = product_kernels<Avx2>();
const GeneralKernels avx2_general = general_kernels<Avx2>();

}  // namespace treadle::cpu

#endif
