#pragma once

// A program as CUDA or HIP source. Sizes, strides, addresses and constants stay arguments.

#include <span>
#include <string>

#include "backends/gpu/programs/layout.h"

namespace treadle::gpu::programs {

inline constexpr const char* generated_name = "treadle_program";

std::string source_of(const Layout& layout);
// Short and quick to make. Layouts with the same structure have the same source.
std::string structure_of(const Layout& layout);

// All that a source includes, as it was when Treadle was built. cmake/embed_headers.cmake writes
// the definition.
std::span<const SourceFile> embedded_headers();

}  // namespace treadle::gpu::programs
