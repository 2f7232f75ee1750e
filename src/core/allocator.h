#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace treadle {

// Hands out blocks of large segments, and merges neighbours when they come back. Reusing memory
// matters because the first touch of a fresh page costs more than most kernels spend on it, and
// giving a GPU's memory back waits for the GPU.
//
// Free blocks are listed by size class, 16 classes to each doubling, and a request is served from
// the smallest class that fits it. That takes constant time, and wastes about as little as the
// best fit. Thread-safe.
class CachingAllocator {
 public:
  struct Usage {
    int64_t in_use = 0;
    int64_t reserved = 0;
  };

  // The record of a block, kept apart from its memory.
  class Block {
   public:
    static constexpr size_t note_bytes = 80;

    std::byte* memory() const { return memory_; }
    // Room for the holder's own record of the block, which then needs no heap either.
    void* note() { return note_.data(); }

   private:
    friend CachingAllocator;

    std::byte* memory_ = nullptr;  // null in a spare record
    int64_t bytes_ = 0;
    bool free_ = false;
    Block* before_ = nullptr;  // the neighbours within the segment
    Block* after_ = nullptr;
    Block* previous_ = nullptr;  // in a list of free blocks or spare records
    Block* next_ = nullptr;
    alignas(void*) std::array<std::byte, note_bytes> note_;
  };

  static constexpr int64_t alignment = 64;
  static constexpr int64_t segment_bytes = int64_t{64} << 20;
  // Wholly free segments go back to the system while more than this is reserved but unused. A block
  // that is larger by itself goes back too, but if such blocks are then asked for again, the limit
  // grows by what had gone back, until the next `trim`.
  static constexpr int64_t max_idle_bytes = int64_t{256} << 20;

  // Segments of memory that the host can't touch.
  class Source {
   public:
    // At least `bytes`. Throws OutOfMemoryError.
    virtual std::span<std::byte> reserve(int64_t bytes, const Usage& usage) = 0;
    virtual void release(std::span<std::byte> segment) = 0;

   protected:
    ~Source() = default;
  };

  // Of the host's huge pages.
  CachingAllocator() = default;
  // Only `trim` gives its segments back.
  explicit CachingAllocator(Source& source) : source_(&source) {}
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator();

  Block* allocate(int64_t bytes);
  void release(Block* block);
  // Gives back every segment that is wholly free.
  void trim();
  Usage usage();

 private:
  // Records come from the heap this many at a time, and are kept for reuse.
  using Records = std::array<Block, 1024>;
  static constexpr int class_count = 640;
  friend CachingAllocator& host_allocator();

  Block* find_free(int64_t bytes) const;
  Block* add_segment(int64_t bytes);
  void make_room_for_huge(int64_t bytes);
  void drop_free_segments();
  void release_segment(std::byte* memory, int64_t bytes);
  void drop_segment(Block* whole);
  void split(Block* block, int64_t bytes);
  void absorb_next(Block* block);

  void list_as_free(Block* block);
  void unlist(Block* block);

  void stock_records();
  Block* take_record();
  void spare_record(Block* record);

  Source* source_ = nullptr;
  std::mutex mutex_;
  Usage usage_;
  int64_t idle_limit_ = max_idle_bytes;
  int64_t dropped_huge_bytes_ = 0;  // that nothing has taken the place of
  Block* spare_records_ = nullptr;
  std::array<uint64_t, class_count / 64> listed_classes_{};  // a bit for each list that has blocks
  std::array<Block*, class_count> free_lists_{};             // the latest to come back first
  std::vector<std::unique_ptr<Records>> records_;
};

// The allocator behind every CPU tensor.
CachingAllocator& host_allocator();

}  // namespace treadle
