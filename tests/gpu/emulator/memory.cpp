// Each device's memory is one range of addresses, which is protected except while its work runs.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#include "emulator.h"

// clang-tidy comes without the sanitizer's header.
extern "C" void __asan_poison_memory_region(const volatile void* address, size_t bytes);
extern "C" void __asan_unpoison_memory_region(const volatile void* address, size_t bytes);

namespace emulator {
namespace {

constexpr size_t arena_bytes = size_t{64} << 30;
constexpr size_t guard_bytes = 256;

// The bytes at each address.
using Allocations = std::map<const std::byte*, size_t>;

struct Arena {
  std::byte* start = static_cast<std::byte*>(
      mmap(nullptr, arena_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t extent = 0;
  int64_t used = 0;
  Allocations live;
  std::set<std::byte*> fresh;                          // not yet poisoned
  std::map<size_t, std::vector<std::byte*>> reusable;  // by the size of their slots

  bool covers(const void* address) const {
    return address >= start && address < start + arena_bytes;
  }
};

auto& arenas = *new std::array<Arena, device_count>;
auto& pinned = *new Allocations;

// A slot has a guard, the allocation, and then the rest, which is a guard too.
size_t slot_bytes(size_t bytes) {
  return std::bit_ceil(bytes + 2 * guard_bytes);
}

bool contains(const Allocations& allocations, const void* memory, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(memory);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return false;
  --found;
  return first + bytes <= found->first + found->second;
}

struct sigaction earlier_action;

// Returning repeats the access, for the earlier handler to report.
void explain_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  for (int device = 0; device < device_count; ++device) {
    if (!arenas[device].covers(info->si_addr)) continue;
    std::fprintf(stderr,
                 "GPU emulator: the memory of device %d was touched by the host or by another "
                 "device, or far out of bounds\n",
                 device);
  }
  sigaction(SIGSEGV, &earlier_action, nullptr);
}

[[gnu::constructor]] void explain_faults() {
  struct sigaction action{};
  action.sa_sigaction = explain_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlier_action);
}

}  // namespace

int64_t memory_bytes() {
  static const char* const megabytes = std::getenv("TREADLE_EMULATOR_MEGABYTES");
  return (megabytes != nullptr ? std::atoll(megabytes) : 1024) << 20;
}

void poison(void* memory, size_t bytes) {
  std::fill_n(static_cast<uint16_t*>(memory), bytes / 2, uint16_t{0x7FFF});
  if (bytes % 2 != 0) static_cast<uint8_t*>(memory)[bytes - 1] = 0xFF;
}

bool is_on_device(const void* memory, size_t bytes, int device) {
  return contains(arenas[device].live, memory, bytes);
}

bool is_pinned(const void* memory, size_t bytes) {
  return contains(pinned, memory, bytes);
}

// Two integers may look like an address, but hardly like one of a page in use. The sanitizer's own
// pages are lower.
bool is_host_address(uint64_t word) {
  static const uint64_t page = getpagesize();
  auto* address = reinterpret_cast<void*>(word - word % page);
  if (word < uint64_t{1} << 45 || word >= uint64_t{1} << 48) return false;
  if (std::ranges::any_of(arenas, [&](const Arena& arena) { return arena.covers(address); }))
    return false;
  unsigned char resident = 0;
  return mincore(address, 1, &resident) == 0 && (resident & 1) != 0 &&
         !is_pinned(reinterpret_cast<void*>(word), 1);
}

void with_memory_of(int device, const std::function<void()>& work) {
  Arena& arena = arenas[device];
  mprotect(arena.start, arena.extent, PROT_READ | PROT_WRITE);
  for (std::byte* memory : arena.fresh) poison(memory, arena.live[memory]);
  arena.fresh.clear();
  work();
  mprotect(arena.start, arena.extent, PROT_NONE);
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const auto held = lock();
  if (breaks_capture()) return failure(cudaErrorStreamCaptureUnsupported);
  Arena& arena = arenas[selected_device()];
  *memory = nullptr;
  if (bytes == 0) return cudaSuccess;
  if (bytes > static_cast<size_t>(memory_bytes() - arena.used))
    return failure(cudaErrorMemoryAllocation);
  const size_t size = slot_bytes(bytes);
  std::vector<std::byte*>& slots = arena.reusable[size];
  if (slots.empty()) {
    if (arena.start == MAP_FAILED || arena.extent + size > arena_bytes) fault("out of addresses");
    slots.push_back(arena.start + arena.extent);
    arena.extent += size;
    __asan_poison_memory_region(slots.back(), size);
  }
  std::byte* first = slots.back() + guard_bytes;
  slots.pop_back();
  __asan_unpoison_memory_region(first, bytes);
  arena.live[first] = bytes;
  arena.fresh.insert(first);
  arena.used += static_cast<int64_t>(bytes);
  *memory = first;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const auto held = lock();
  if (const cudaError_t error = cudaDeviceSynchronize(); error != cudaSuccess) return error;
  if (memory == nullptr) return cudaSuccess;
  Arena& arena = arenas[selected_device()];
  auto* first = static_cast<std::byte*>(memory);
  const auto freed = arena.live.extract(first);
  if (freed.empty()) fault("cudaFree: %p is no allocation of device %d", memory, selected_device());
  __asan_poison_memory_region(first, (freed.mapped() + 7) / 8 * 8);
  arena.reusable[slot_bytes(freed.mapped())].push_back(first - guard_bytes);
  arena.fresh.erase(first);
  arena.used -= static_cast<int64_t>(freed.mapped());
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  const auto held = lock();
  if (breaks_capture()) return failure(cudaErrorStreamCaptureUnsupported);
  *memory = ::operator new(bytes, std::align_val_t{256});
  pinned[static_cast<std::byte*>(*memory)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto held = lock();
  for (const void* side : {from, static_cast<const void*>(to)}) {
    if (is_on_device(side, bytes, selected_device()) || is_pinned(side, bytes)) continue;
    fault("cudaMemcpyAsync: the %zu bytes at %p are neither pinned nor device %d's", bytes, side,
          selected_device());
  }
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  const auto held = lock();
  if (!is_on_device(memory, bytes, selected_device()))
    fault("cudaMemsetAsync: the %zu bytes at %p aren't device %d's", bytes, memory,
          selected_device());
  return enqueue(stream, [=] { std::memset(memory, value, bytes); });
}
