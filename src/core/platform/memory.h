#pragma once

#include <cstddef>
#include <cstdint>

namespace treadle::platform {

inline constexpr int64_t huge_page_bytes = int64_t{2} << 20;

// The machine's memory, or the limit of the container that the process runs in.
int64_t usable_memory_bytes();

// Fresh memory on huge pages where the system has them, or null. `bytes` is a multiple of
// `huge_page_bytes`.
std::byte* reserve_pages(int64_t bytes);
void release_pages(std::byte* pages, int64_t bytes);

// Takes part of a read-only file mapping out of the process's resident memory. It stays readable.
void evict_mapped_pages(const std::byte* begin, int64_t bytes);

// Gives the system the pages that the C library's heap holds free, where that library can.
void release_free_heap();

}  // namespace treadle::platform
