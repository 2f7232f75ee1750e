#pragma once

#include <array>

#include "core/gpu/driver.h"

namespace treadle::gpu {

// Copies between the host and a device through pinned memory, for one stream. An upload waits only
// if the device has yet to read the buffer that it comes round to.
class Staging {
 public:
  Staging(Driver& driver, StreamHandle stream) : driver_(driver), stream_(stream) {}

  void upload(std::byte* to, const std::byte* from, int64_t bytes);
  void download(std::byte* to, const std::byte* from, int64_t bytes);

 private:
  static constexpr int64_t buffer_bytes = int64_t{4} << 20;

  struct Buffer {
    std::byte* memory = nullptr;
    EventHandle left = nullptr;  // recorded after its last copy
  };

  // Room for at most `bytes`, that no earlier copy uses.
  std::span<std::byte> take(int64_t bytes);

  Driver& driver_;
  StreamHandle stream_;
  std::array<Buffer, 2> buffers_;
  int current_ = 0;
  int64_t used_ = 0;
};

}  // namespace treadle::gpu
