#pragma once

namespace treadle::testing {

// Expects the active instruction set's general products, of floats and doubles, to match plain
// sums. Sizes cross every edge of a tile, a band and a block, and each buffer ends at its last
// element.
void check_gemm();

}  // namespace treadle::testing
