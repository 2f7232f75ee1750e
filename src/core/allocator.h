#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <mutex>
#include <set>
#include <utility>

namespace treadle {

// Hands out blocks of large huge-page segments, best fit first, and merges neighbours when they
// come back. Reusing memory matters because the first touch of a fresh page costs more than most
// kernels spend on it. Thread-safe.
class CachingAllocator {
 public:
  struct Usage {
    int64_t in_use = 0;
    int64_t reserved = 0;
  };

  static constexpr int64_t alignment = 64;
  static constexpr int64_t segment_bytes = int64_t{64} << 20;
  // Wholly free segments go back to the system while more than this is reserved but unused.
  static constexpr int64_t max_idle_bytes = int64_t{256} << 20;

  CachingAllocator() = default;
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator();

  std::byte* allocate(int64_t bytes);
  void release(std::byte* memory);
  Usage usage();

 private:
  struct Block {
    int64_t bytes;
    bool free;
    bool starts_segment;
  };
  using Blocks = std::pmr::map<std::byte*, Block>;
  friend CachingAllocator& host_allocator();

  void add_segment(int64_t bytes);
  bool continues_segment(Blocks::iterator block) const;

  std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource nodes_;
  Blocks blocks_{&nodes_};
  std::pmr::set<std::pair<int64_t, std::byte*>> free_by_size_{&nodes_};
  Usage usage_;
};

// The allocator behind every CPU tensor.
CachingAllocator& host_allocator();

}  // namespace treadle
