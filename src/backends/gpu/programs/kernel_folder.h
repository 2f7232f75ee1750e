#pragma once

// Compiled kernels on disk. Nothing here fails: a file that is missing, damaged, of another format
// version or for another key is not found, and one that can't be written isn't kept.
//
// A file is named by its key's digest, and holds, with the digest of all that follows it:
//
//   treadle kernel 1\n<digest>\n<the key's length>\n<the key><the binary>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace treadle::gpu::programs {

// The 64-bit FNV-1a hash, as 16 hexadecimal digits.
std::string digest_of(std::string_view bytes);

struct KernelFolder {
  // TREADLE_KERNEL_CACHE, or else treadle/kernels in the user's cache. Its path is empty if there
  // is none, and then it keeps nothing.
  static KernelFolder from_environment();

  std::optional<std::string> find(std::string_view key) const;
  // Then drops the kernels that were used longest ago, down to `max_bytes`.
  void keep(std::string_view key, std::string_view binary) const;

  std::filesystem::path path;
  uintmax_t max_bytes = 256 << 20;
};

}  // namespace treadle::gpu::programs
