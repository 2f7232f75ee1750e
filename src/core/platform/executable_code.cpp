#include "core/platform/executable_code.h"

#include <sys/mman.h>

#include <cstring>

namespace treadle::platform {

std::shared_ptr<void> executable_copy(std::span<const std::byte> code) {
  const size_t bytes = code.size();
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::shared_ptr<void> pages(mapping, [bytes](void* address) { munmap(address, bytes); });
  std::memcpy(mapping, code.data(), bytes);
  return mprotect(mapping, bytes, PROT_READ | PROT_EXEC) == 0 ? pages : nullptr;
}

}  // namespace treadle::platform
