#pragma once

#include <cstdint>
#include <mutex>

namespace treadle::platform {

// Differs in a forked child from every value that its parent saw.
uint64_t fork_generation();

// Makes `fork` wait for `mutex`, so that a child never inherits it locked. The mutex must live
// for ever, and be held only briefly, with no other such mutex.
void hold_across_fork(std::mutex& mutex);

}  // namespace treadle::platform
