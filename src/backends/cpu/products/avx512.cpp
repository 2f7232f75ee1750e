#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/products/avx512.h"

namespace treadle::cpu {

const ProductKernels avx512_products = product_kernels<Avx512<false>>();
const GeneralKernels avx512_general = general_kernels<Avx512<false>>();

}  // namespace treadle::cpu

#endif
