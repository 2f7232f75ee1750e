#pragma once

#include <cstddef>
#include <cstdint>

namespace treadle::gpu {

// Both addresses are aligned to 16 bytes.
struct Fork {
  std::byte* copy = nullptr;
  const std::byte* original = nullptr;
};

// A block's x is a fork, and its y a share of the bytes.
struct ForkArgs {
  static constexpr const char* kernel = "copy_forks";
  static constexpr int threads = 256;
  static constexpr int piece_bytes = 16;  // for each load

  const Fork* forks = nullptr;
  int64_t bytes = 0;  // of each, a multiple of 4
};

}  // namespace treadle::gpu
