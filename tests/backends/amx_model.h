#pragma once

// AMX's instructions in scalar code, after Intel's description. What would fault there throws here.

#include <cstring>
#include <stdexcept>

#include "backends/cpu/products/amx.h"

namespace treadle::testing {

struct AmxModel {
  static inline bool permission = true;
  static inline cpu::AmxConfiguration shapes{};
  static inline int64_t multiplications = 0;

  static bool permitted() { return permission; }

  static void configure(const cpu::AmxConfiguration& from) {
    require(from.palette == 1 && from.start_row == 0, "a wrong palette or start row");
    for (const uint8_t byte : from.reserved) require(byte == 0, "a reserved byte is set");
    for (int index = 0; index < 16; ++index) {
      const int rows = from.rows[index];
      const int bytes = from.row_bytes[index];
      require(rows <= (index < 8 ? 16 : 0) && bytes <= 64, "a register is too large");
      require((rows == 0) == (bytes == 0), "a register has only one dimension");
    }
    shapes = from;
    std::memset(registers, 0, sizeof registers);
  }
  static void store_configuration(cpu::AmxConfiguration& to) { to = shapes; }
  static void release() { shapes = {}; }

  template <int Register>
  static void zero() {
    require_usable(Register);
    std::memset(registers[Register], 0, sizeof registers[Register]);
  }

  template <int Register>
  static void load(const void* from, int64_t stride) {
    zero<Register>();
    for (int row = 0; row < shapes.rows[Register]; ++row) {
      std::memcpy(registers[Register][row], static_cast<const char*>(from) + row * stride,
                  shapes.row_bytes[Register]);
    }
  }

  template <int Register>
  static void store(void* to, int64_t stride) {
    require_usable(Register);
    for (int row = 0; row < shapes.rows[Register]; ++row) {
      std::memcpy(static_cast<char*>(to) + row * stride, registers[Register][row],
                  shapes.row_bytes[Register]);
    }
  }

  template <int Sums, int Inputs, int Weights>
  static void dot_add() {
    static_assert(Sums != Inputs && Sums != Weights && Inputs != Weights);
    for (const int index : {Sums, Inputs, Weights}) require_usable(index);
    require(shapes.rows[Sums] == shapes.rows[Inputs] &&
                shapes.row_bytes[Sums] == shapes.row_bytes[Weights] &&
                shapes.row_bytes[Inputs] == shapes.rows[Weights] * 4,
            "the shapes don't match");
    ++multiplications;
    for (int row = 0; row < shapes.rows[Sums]; ++row) {
      for (int word = 0; word < shapes.row_bytes[Sums]; word += 4) {
        int32_t sum = 0;
        std::memcpy(&sum, &registers[Sums][row][word], 4);
        for (int k = 0; k < shapes.row_bytes[Inputs]; ++k) {
          sum += registers[Inputs][row][k] *
                 static_cast<int8_t>(registers[Weights][k / 4][word + k % 4]);
        }
        std::memcpy(&registers[Sums][row][word], &sum, 4);
      }
    }
  }

 private:
  static void require(bool condition, const char* fault) {
    if (!condition) throw std::logic_error(fault);
  }
  static void require_usable(int index) {
    require(permission, "the process has no permission");
    require(shapes.palette == 1 && shapes.rows[index] > 0, "a register is not configured");
    require(shapes.row_bytes[index] % 4 == 0, "a row is not whole words");
  }

  static inline uint8_t registers[8][16][64];
};

}  // namespace treadle::testing
