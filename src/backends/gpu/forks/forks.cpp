#include "backends/gpu/forks/forks.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/gpu/queue.h"

namespace treadle::gpu {

void copy_forks(Device device, std::span<const Fork> forks, int64_t bytes) {
  constexpr int64_t most_shares = 4096;
  if (forks.empty()) return;
  const int64_t shares = divide_up(bytes, int64_t{ForkArgs::threads} * ForkArgs::piece_bytes);
  Queue queue(device);
  queue.launch(
      ForkArgs{queue.table(forks), bytes},
      {.blocks = {std::ssize(forks), std::min(shares, most_shares)}, .threads = ForkArgs::threads});
}

}  // namespace treadle::gpu
