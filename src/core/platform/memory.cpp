#include "core/platform/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace treadle::platform {

int64_t usable_memory_bytes() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::byte* reserve_pages(int64_t bytes) {
  // Maps one huge page too many, to trim the ends to a huge page's alignment.
  void* mapping = mmap(nullptr, bytes + huge_page_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(mapping) % huge_page_bytes);
  std::byte* pages = static_cast<std::byte*>(mapping) + head;
  if (head > 0) munmap(mapping, head);
  munmap(pages + bytes, huge_page_bytes - head);
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

void release_pages(std::byte* pages, int64_t bytes) {
  munmap(pages, bytes);
}

void evict_mapped_pages(const std::byte* begin, int64_t bytes) {
  const uintptr_t head = reinterpret_cast<uintptr_t>(begin) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(begin - head), bytes + head, MADV_DONTNEED);
}

void release_free_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace treadle::platform
