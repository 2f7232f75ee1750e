#pragma once

// NVRTC or hipRTC. See the members of Driver that have these names.

#include <span>
#include <string>

#include "core/gpu/driver.h"

namespace treadle::gpu::compiler {

std::string identity();
// Machine code, or PTX for an architecture that is newer than NVRTC.
std::string compile(std::span<const SourceFile> files, const std::string& architecture);

}  // namespace treadle::gpu::compiler
