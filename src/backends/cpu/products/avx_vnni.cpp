#if defined(TREADLE_BUILDS_AVX_VNNI)

#include <immintrin.h>

#include "backends/cpu/products/avx_vnni.h"

namespace treadle::cpu {

const ProductKernels avx_vnni_products = product_kernels<AvxVnni, AvxVnniTile>();

}  // namespace treadle::cpu

#endif
