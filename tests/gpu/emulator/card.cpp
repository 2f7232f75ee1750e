// The one file of the emulator's own that differs between its libraries.

#include <cstdlib>

#include "emulator.h"

namespace emulator {

const Card& card() {
#if defined(TREADLE_EMULATE_32)
  static const Card chosen = []() -> Card {
    const char* const macro = "TREADLE_EMULATE_32";
    if (std::getenv("TREADLE_EMULATOR_TURING") != nullptr) return {macro, 32, 75, 64 << 10, true};
    if (std::getenv("TREADLE_EMULATOR_HOPPER") != nullptr)
      return {macro, 32, 90, 227 << 10, true, 132};
    return {macro, 32, 86, 99 << 10, true};
  }();
#elif defined(TREADLE_EMULATE_64)
  static const Card chosen{"TREADLE_EMULATE_64", 64, 80, 64 << 10, false};
#else
  static const Card chosen{"TREADLE_EMULATE_PLAIN", 32, 80, 64 << 10, false};
#endif
  return chosen;
}

}  // namespace emulator
