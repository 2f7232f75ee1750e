// The interpreter's steps on integer lanes.

#include <algorithm>

#include "backends/cpu/programs/plain/map.h"

namespace treadle::cpu::programs {
namespace {

uint64_t wrapping_pow(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

// Also right for signed integers, unless `signed_kernel` has the opcode.
Kernel unsigned_kernel(Opcode opcode) {
  using T = uint64_t;
  switch (opcode) {
    case Opcode::negative:
      return cheap([](T x) { return -x; });
    case Opcode::abs:
      return cheap([](T x) { return x; });
    case Opcode::sign:
      return cheap([](T x) { return std::min<T>(x, 1); });
    case Opcode::add:
      return cheap([](T x, T y) { return x + y; });
    case Opcode::subtract:
      return cheap([](T x, T y) { return x - y; });
    case Opcode::multiply:
      return cheap([](T x, T y) { return x * y; });
    case Opcode::floor_divide:
      return costly([](T x, T y) { return y == 0 ? 0 : x / y; });
    case Opcode::remainder:
    case Opcode::fmod:
      return costly([](T x, T y) { return y == 0 ? 0 : x % y; });
    case Opcode::pow:
      return costly([](T x, T y) { return wrapping_pow(x, y); });
    case Opcode::bitwise_invert:
      return cheap([](T x) { return ~x; });
    case Opcode::bitwise_and:
      return cheap([](T x, T y) { return x & y; });
    case Opcode::bitwise_or:
      return cheap([](T x, T y) { return x | y; });
    case Opcode::bitwise_xor:
      return cheap([](T x, T y) { return x ^ y; });
    case Opcode::bitwise_left_shift:
      return cheap([](T x, T y) { return y < 64 ? x << y : 0; });
    case Opcode::bitwise_right_shift:
      return cheap([](T x, T y) { return y < 64 ? x >> y : 0; });
    default:
      return comparing_kernel<T>(opcode);
  }
}

int64_t wrapping_negative(int64_t x) {
  return static_cast<int64_t>(-static_cast<uint64_t>(x));
}

// The lowest integer would trap on -1.
int64_t truncated_remainder(int64_t x, int64_t y) {
  return y == 0 || y == -1 ? 0 : x % y;
}

Kernel signed_kernel(Opcode opcode) {
  using T = int64_t;
  switch (opcode) {
    case Opcode::abs:
      return cheap([](T x) { return x < 0 ? wrapping_negative(x) : x; });
    case Opcode::sign:
      return cheap([](T x) -> T { return std::clamp<T>(x, -1, 1); });
    case Opcode::floor_divide:
      return costly([](T x, T y) -> T {
        if (y == 0 || y == -1) return y == 0 ? 0 : wrapping_negative(x);
        return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
      });
    case Opcode::remainder:
      return costly([](T x, T y) {
        const T rest = truncated_remainder(x, y);
        return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
      });
    case Opcode::fmod:
      return costly([](T x, T y) { return truncated_remainder(x, y); });
    case Opcode::pow:
      return costly([](T x, T y) { return y < 0 && x != 1 && x != -1 ? 0 : wrapping_pow(x, y); });
    case Opcode::bitwise_right_shift:
      return cheap([](T x, uint64_t y) { return x >> std::min<uint64_t>(y, 63); });
    case Opcode::less:
    case Opcode::less_equal:
    case Opcode::minimum:
    case Opcode::maximum:
      return comparing_kernel<T>(opcode);
    default:
      return unsigned_kernel(opcode);
  }
}

}  // namespace

Kernel plain_integer_kernel(Opcode opcode, DType dtype) {
  return lane_type(dtype) == DType::int64 ? signed_kernel(opcode) : unsigned_kernel(opcode);
}

}  // namespace treadle::cpu::programs
