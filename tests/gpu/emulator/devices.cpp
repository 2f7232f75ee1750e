// The devices, their limits, and errors.

#include <cstring>
#include <utility>

#include "emulator.h"

namespace emulator {
namespace {

thread_local int selected = 0;
thread_local bool ever_selected = false;
thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

int selected_device() {
  return selected;
}

bool has_context() {
  return ever_selected;
}

cudaError_t failure(cudaError_t error) {
  return last_error = error;
}

std::optional<Launch> launch_of(const cudaKernelNodeParams& parameters) {
  const auto& [entry, blocks, threads, shared_bytes, args] = parameters;
  const auto* kernel = static_cast<const Kernel*>(entry);
  if (blocks.x - 1 >= INT32_MAX || blocks.y - 1 >= UINT16_MAX || blocks.z - 1 >= UINT16_MAX ||
      threads.x - 1 >= static_cast<unsigned>(kernel->max_threads) ||
      std::cmp_greater(shared_bytes, kernel->max_dynamic_bytes[selected]))
    return std::nullopt;
  if (threads.x % card().warp_size != 0 || threads.y != 1 || threads.z != 1)
    fault("kernel %s: a block must be one row of whole warps", kernel->name);
  Launch launch{kernel,
                {blocks.x, blocks.y, blocks.z},
                static_cast<int>(threads.x),
                static_cast<int>(shared_bytes),
                std::vector<uint64_t>((kernel->args_bytes + 7) / 8)};
  std::memcpy(launch.args.data(), args[0], kernel->args_bytes);
  for (size_t word = 0; word < launch.args.size(); ++word) {
    if (is_host_address(launch.args[word]))
      fault("kernel %s: byte %zu of its arguments is a host address", kernel->name, 8 * word);
  }
  return launch;
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaGetLastError() {
  return std::exchange(last_error, cudaSuccess);
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "the grid, the block or its shared memory is beyond the kernel's limits";
    case cudaErrorInvalidResourceHandle:
      return "a stream or an event is of another device or kind";
    case cudaErrorInvalidKernelImage:
    case cudaErrorSymbolNotFound:
      return "no such code";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
      return "not permitted while a stream is capturing";
    default:
      return "invalid argument";
  }
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = selected;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= device_count) return failure(cudaErrorInvalidDevice);
  selected = device;
  ever_selected = true;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "emulator",
                 .major = card().capability / 10,
                 .minor = card().capability % 10,
                 .warpSize = card().warp_size,
                 .multiProcessorCount = card().multiprocessors,
                 .sharedMemPerBlockOptin = static_cast<size_t>(card().max_shared_bytes),
                 .totalGlobalMem = static_cast<size_t>(memory_bytes())};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
  *value = card().max_shared_bytes;
  return cudaSuccess;
}

// Shared variables are counted as a block comes to them.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*entry*/) {
  *attributes = {.sharedSizeBytes = 0};
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* entry, cudaFuncAttribute /*attribute*/, int value) {
  if (value < 0 || value > card().max_shared_bytes) return failure(cudaErrorInvalidValue);
  static_cast<Kernel*>(const_cast<void*>(entry))->max_dynamic_bytes[selected] = value;
  return cudaSuccess;
}
