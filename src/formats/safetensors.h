#pragma once

#include <cstdint>
#include <filesystem>

#include "formats/checkpoint.h"

namespace treadle {

// Room for about 80,000 tensors in one file.
inline constexpr int64_t max_safetensors_header_bytes = int64_t{8} << 20;

// Maps one file. Every tensor is checked to lie within it and to overlap no other.
Checkpoint open_safetensors(const std::filesystem::path& path);

}  // namespace treadle
