#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "core/function_ref.h"
#include "formats/checkpoint.h"

namespace treadle {

// Room for about 80,000 tensors in one file.
inline constexpr int64_t max_safetensors_header_bytes = int64_t{8} << 20;

// Maps one file. Every tensor is checked to lie within it and to overlap no other.
Checkpoint open_safetensors(const std::filesystem::path& path);

// For Treadle's own formats: throws unless the metadata under `key` is a number from 1 to `newest`.
// A later one is an UnsupportedError that ends with `advice`.
void check_format_version(const Checkpoint& file, const std::string& key, int64_t newest,
                          std::string_view advice = "upgrade it");

// Passes the file's bytes to `append`, a few megabytes at a time. The tensors must be contiguous.
// In the file, each starts at a multiple of the largest power of two, up to 64, that divides its
// size.
void write_safetensors(const Checkpoint& checkpoint, FunctionRef<void(std::string_view)> append);

}  // namespace treadle
