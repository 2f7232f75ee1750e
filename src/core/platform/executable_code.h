#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace treadle::platform {

// A copy of `code` in pages that can be run, and are never writable at the same time. Null if the
// system refuses such pages.
std::shared_ptr<void> executable_copy(std::span<const std::byte> code);

}  // namespace treadle::platform
