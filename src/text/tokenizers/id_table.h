#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace treadle::tokenizers {

inline constexpr int32_t no_id = -1;

// A hash table from integers to ids. It is one flat array, because filling node-based maps with a
// vocabulary and its merges would dominate the time to load a tokenizer.
class IdTable {
 public:
  static uint64_t pair_key(uint32_t first, uint32_t second) {
    return uint64_t{first} << 32 | second;
  }

  // `no_id` if the key is absent.
  int32_t find(uint64_t key) const { return slots_[locate(key)].id; }

  void assign(uint64_t key, int32_t id) {
    if (2 * count_ >= slots_.size()) reserve(2 * count_);
    Slot& slot = slots_[locate(key)];
    if (slot.id == no_id) ++count_;
    slot = {key, id};
  }

  void reserve(size_t count) {
    if (2 * count <= slots_.size()) return;
    const std::vector<Slot> old =
        std::exchange(slots_, std::vector<Slot>(std::bit_ceil(2 * count)));
    for (const Slot& slot : old) {
      if (slot.id != no_id) slots_[locate(slot.key)] = slot;
    }
  }

 private:
  struct Slot {
    uint64_t key = 0;
    int32_t id = no_id;
  };

  // The slot that holds `key`, or else the empty one where it belongs.
  size_t locate(uint64_t key) const {
    constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    const size_t mask = slots_.size() - 1;
    size_t index = key * golden_ratio >> std::countl_zero(uint64_t{mask});
    while (slots_[index].id != no_id && slots_[index].key != key) index = (index + 1) & mask;
    return index;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, at most half full
  size_t count_ = 0;
};

}  // namespace treadle::tokenizers
