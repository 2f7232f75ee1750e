#if defined(__x86_64__)

#include "backends/cpu/programs/assemble.h"

#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>

namespace treadle::cpu::programs {
namespace {

using Xbyak::Ymm;

// Each turn of the loop takes a granule, as two interleaved vectors that hide each other's latency.
// A value has a pair of registers; the last three registers take operands from memory.
constexpr int ways = 2;
constexpr int vector_bytes = 32;
constexpr int pairs = 6;
constexpr int first_temporary = 13;
static_assert(ways * vector_bytes == granule * sizeof(float));

// Room for one operation with its reloads, a spill, and its constant.
constexpr size_t operation_bytes = 160;

// The kernel's arguments are in rsi (the streams) and rdx (the count); rcx is the index.
class Assembler : Xbyak::CodeGenerator {
 public:
  Assembler(const Trace& trace, std::vector<std::byte>& buffer)
      : CodeGenerator(buffer.size(), buffer.data()), trace_(trace), places_(trace.size()) {
    owners_.fill(-1);
    for (int index = static_cast<int>(trace.size()) - 1; index >= 0; --index) {
      if (is_dead(index)) continue;
      for (const int operand : trace[index].operands) {
        if (operand >= 0) places_[operand].uses.push_back(index);
      }
    }
  }

  // Returns the code's size.
  size_t run() {
    push(rbp);
    mov(rbp, rsp);
    and_(rsp, -vector_bytes);
    sub(rsp, 1 << 16);  // to be replaced, once the spills are known
    const size_t frame_size_at = getSize() - 4;
    xor_(ecx, ecx);
    Xbyak::Label loop;
    align(32);
    L(loop);
    for (size_t index = 0; index < trace_.size(); ++index) translate(static_cast<int>(index));
    add(rcx, granule);
    cmp(rcx, rdx);
    jl(loop, T_NEAR);
    vzeroupper();
    leave();
    ret();
    rewrite(frame_size_at, spill_ends_.size() * ways * vector_bytes, 4);
    for (auto& [bits, label] : constants_) {
      L(label);
      dd(bits);
    }
    return getSize();
  }

 private:
  struct Place {
    std::vector<int> uses;  // those still to come, from the last
    int pair = -1;
    int spill = -1;
  };

  // Xbyak's own would go by the buffer's address, which the code leaves.
  void align(size_t bytes) { nop((bytes - getSize() % bytes) % bytes); }

  bool is_dead(int index) const {
    return places_[index].uses.empty() && trace_[index].primitive != Primitive::store;
  }

  bool is_shared(int index) const {
    return trace_[index].primitive == Primitive::constant ||
           trace_[index].primitive == Primitive::uniform;
  }

  Xbyak::Address spill_address(int spill, int way) {
    return ptr[rsp + (spill * ways + way) * vector_bytes];
  }

  void point_to_stream(const Operation& operation) {
    mov(rax, ptr[rsi + operation.immediate * sizeof(Stream) + offsetof(Stream, data)]);
  }

  // The register that has an operand for `way`. Ways come in order.
  Ymm fetch(int index, const Place& place, int position, int way) {
    if (place.pair >= 0) return Ymm(place.pair * ways + way);
    const Ymm temporary(first_temporary + position);
    if (!is_shared(index)) {
      vmovaps(temporary, spill_address(place.spill, way));
    } else if (way == 0 && trace_[index].primitive == Primitive::constant) {
      vbroadcastss(temporary, ptr[rip + constants_[trace_[index].immediate]]);
    } else if (way == 0) {
      point_to_stream(trace_[index]);
      vbroadcastss(temporary, ptr[rax]);
    }
    return temporary;
  }

  // If no pair is free, moves the value whose next use is furthest to the stack, where it stays.
  int take_pair(int index) {
    const auto next_use = [&](int owner) {
      return owner < 0 || places_[owner].uses.empty() ? trace_.size() : places_[owner].uses.back();
    };
    int& owner = *std::ranges::max_element(owners_, {}, next_use);
    const auto pair = static_cast<int>(&owner - owners_.data());
    if (next_use(owner) < trace_.size()) spill(owner, index);
    owner = index;
    return places_[index].pair = pair;
  }

  void spill(int victim, int now) {
    auto slot = std::ranges::find_if(spill_ends_, [&](int last_use) { return last_use < now; });
    if (slot == spill_ends_.end()) slot = spill_ends_.insert(slot, 0);
    Place& place = places_[victim];
    *slot = place.uses.front();
    place.spill = static_cast<int>(slot - spill_ends_.begin());
    for (int way = 0; way < ways; ++way) {
      vmovaps(spill_address(place.spill, way), Ymm(place.pair * ways + way));
    }
    place.pair = -1;
  }

  void translate(int index) {
    if (is_dead(index) || is_shared(index)) return;
    const Operation& operation = trace_[index];
    std::array<Place, 3> sources;
    for (int position = 0; position < 3 && operation.operands[position] >= 0; ++position) {
      Place& place = places_[operation.operands[position]];
      sources[position] = {.pair = place.pair, .spill = place.spill};
      place.uses.pop_back();
    }
    const int pair = operation.primitive == Primitive::store ? 0 : take_pair(index);
    for (int way = 0; way < ways; ++way) {
      std::array<Ymm, 3> registers;
      for (int position = 0; position < 3 && operation.operands[position] >= 0; ++position) {
        registers[position] = fetch(operation.operands[position], sources[position], position, way);
      }
      emit(operation, way, Ymm(pair * ways + way), registers);
    }
  }

  void emit_multiply_add(const Ymm& result, const Ymm& x, const Ymm& y, const Ymm& z) {
    if (result == x) return vfmadd213ps(result, y, z);
    if (result == y) return vfmadd213ps(result, x, z);
    if (result != z) vmovaps(result, z);
    vfmadd231ps(result, x, y);
  }

  void emit(const Operation& operation, int way, const Ymm& result,
            const std::array<Ymm, 3>& operands) {
    const auto& [x, y, z] = operands;
    const auto immediate = static_cast<uint8_t>(operation.immediate);
    const auto element = [&] {
      if (way == 0) point_to_stream(operation);
      return ptr[rax + rcx * sizeof(float) + way * vector_bytes];
    };
    switch (operation.primitive) {
        // clang-format off
      case Primitive::constant: case Primitive::uniform: return;
      case Primitive::load: return vmovups(result, element());
      case Primitive::store: return vmovups(element(), x);
      case Primitive::compare: return vcmpps(result, x, y, immediate);
      case Primitive::round: return vroundps(result, x, immediate);
      case Primitive::shift_left: return vpslld(result, x, immediate);
      case Primitive::shift_right_signed: return vpsrad(result, x, immediate);
      case Primitive::add: return vaddps(result, x, y);
      case Primitive::subtract: return vsubps(result, x, y);
      case Primitive::multiply: return vmulps(result, x, y);
      case Primitive::divide: return vdivps(result, x, y);
      case Primitive::multiply_add: return emit_multiply_add(result, x, y, z);
      case Primitive::square_root: return vsqrtps(result, x);
      case Primitive::smaller: return vminps(result, x, y);
      case Primitive::larger: return vmaxps(result, x, y);
      case Primitive::bits_and: return vandps(result, x, y);
      case Primitive::bits_or: return vorps(result, x, y);
      case Primitive::bits_xor: return vxorps(result, x, y);
      case Primitive::choose: return vblendvps(result, z, y, x);
      case Primitive::integer_subtract: return vpsubd(result, x, y);
      case Primitive::integer_to_float: return vcvtdq2ps(result, x);
        // clang-format on
    }
  }

  const Trace& trace_;
  std::vector<Place> places_;
  std::array<int, pairs> owners_;
  std::vector<int> spill_ends_;  // the last use of what each place on the stack holds
  std::map<uint32_t, Xbyak::Label> constants_;
};

}  // namespace

std::vector<std::byte> assemble(const Trace& trace) {
  std::vector<std::byte> code((trace.size() + 1) * operation_bytes);
  code.resize(Assembler(trace, code).run());
  return code;
}

}  // namespace treadle::cpu::programs

#endif
