#pragma once

#include <functional>
#include <memory>

#include "backends/gpu/driver/vendor.cuh"

namespace treadle::gpu {

// The vendor's matrix products on one device, which must be the selected one.
class Multiplier {
 public:
  // Submits a product to a stream. It allocates nothing, so the stream may be capturing.
  using Prepared = std::function<void(VendorStream)>;

  // cuBLASLt. Null with HIP, where Treadle's own kernels do every product.
  static std::unique_ptr<Multiplier> create();
  virtual ~Multiplier() = default;

  virtual bool can_multiply(const LibraryProduct& product) = 0;
  // The result uses the workspace of `owner`, so it must run in that stream's order.
  virtual Prepared prepare(const LibraryProduct& product, VendorStream owner) = 0;
};

}  // namespace treadle::gpu
