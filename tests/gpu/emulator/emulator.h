#pragma once

// What the emulator's files share.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cuda_runtime.h"
#include "kernel_calls.h"

namespace emulator {

// card.cpp

struct Card {
  const char* macro;  // that chooses it in platform.h
  int warp_size;
  int capability;  // 86 for sm_86
  int max_shared_bytes;
  bool has_library;  // whether cuBLASLt offers any method
  int multiprocessors = 4;
};

inline constexpr int device_count = 2;
inline constexpr int default_shared_bytes = 48 << 10;

const Card& card();

// blocks.cpp

struct Kernel {
  const char* name;
  void (*function)();
  Caller* call;
  int args_bytes;
  int max_threads;
  int max_dynamic_bytes[device_count];
};

struct Launch {
  const Kernel* kernel;
  Index blocks;
  int threads;
  int shared_bytes;
  std::vector<uint64_t> args;

  // Runs it.
  void operator()() const;
};

// Prints what a GPU would have got wrong, or might have, and aborts.
[[noreturn, gnu::format(printf, 1, 2)]] void fault(const char* format, ...);

// fragments.cpp

void multiply_warp(std::span<const Fragments* const> lanes);
float bfloat16_bits_to_float(uint16_t bits);

// memory.cpp

int64_t memory_bytes();
// With NaNs of every floating-point type, which are huge as integers.
void poison(void* memory, size_t bytes);
// Whether these bytes lie in one allocation.
bool is_on_device(const void* memory, size_t bytes, int device);
bool is_pinned(const void* memory, size_t bytes);
// Whether this is in the process's own memory, and not pinned.
bool is_host_address(uint64_t word);
// Calls `work`, which may touch the device's memory. Nothing else may.
void with_memory_of(int device, const std::function<void()>& work);

// devices.cpp

// Guards all that threads share, and lets one of them run kernels at a time.
std::unique_lock<std::recursive_mutex> lock();
int selected_device();
// Whether the thread has called cudaSetDevice. In CUDA, most other calls give it a context too.
bool has_context();
// Returns `error`, and keeps it for cudaGetLastError.
cudaError_t failure(cudaError_t error);
// On the selected device. Nothing if it is beyond the limits.
std::optional<Launch> launch_of(const cudaKernelNodeParams& parameters);

// streams.cpp

// Ends the thread's capture in failure, if there is one, and then returns true.
bool breaks_capture();
// For work on the selected device, which happens only once something waits for it.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

}  // namespace emulator
