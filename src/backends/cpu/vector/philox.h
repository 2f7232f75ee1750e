#pragma once

#include <cstdint>

namespace treadle::cpu {

// Every call makes this many blocks of four 32-bit words.
inline constexpr int philox_blocks = 64;

// Philox 4x32-10 (Salmon and others, 2011), for counters whose low half goes up from `first_block`.
// Each block is stored as two pairs of words, with the earlier word in the low bits.
void philox(uint64_t key, uint64_t counter_high, uint64_t first_block, uint64_t* pairs);

}  // namespace treadle::cpu
