#pragma once

// How launch code reaches a GPU.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "core/function_ref.h"
#include "core/gpu/driver.h"
#include "treadle/tensor.h"

namespace treadle::gpu {

inline constexpr int max_devices = 16;  // of each kind

// These load the device's library, and throw UnsupportedError if it can't be used.
const DeviceFacts& facts_of(Device device);
// Aligned to 256 bytes, and ready for the thread's current stream. Throws OutOfMemoryError.
std::shared_ptr<Storage> allocate(int64_t bytes, Device device);

struct Launch {
  // A launch of no blocks is skipped. `x` may reach 2³¹ − 1 and the others 65,535, and x × threads
  // stays below 2³²: more is an UnsupportedError.
  struct {
    int64_t x = 1;
    int64_t y = 1;
    int64_t z = 1;
  } blocks;
  int threads = 256;
  int64_t shared_bytes = 0;  // dynamic
  int variant = 0;
};

struct StreamState;

// The thread's current stream on a device. While one lives, other threads' work on the device
// waits, so make one for each op. They nest.
class Queue {
 public:
  explicit Queue(Device device);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  Device device() const;
  const DeviceFacts& facts() const;
  // For compiling and loading kernels, and `can_multiply`. All work goes through the members below.
  Driver& driver() const;
  // For core/gpu itself.
  StreamState& stream() const { return *stream_; }

  // Of the kernel that is registered for `Args::kernel` and the variant. An `Args` with an array of
  // structs must have no padding: GCC 12 clears the wrong bytes of those.
  template <class Args>
  void launch(Args args, const Launch& how) {
    static_assert(std::is_trivially_copyable_v<Args> && sizeof(Args) <= 4000);
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&args);  // launches are compared by their bytes
#endif
    launch(find_kernel(Args::kernel, how.variant, sizeof(Args)), &args, sizeof(Args), how);
  }
  void launch(Kernel kernel, const void* args, int args_bytes, const Launch& how);
  // Of a product that `can_multiply`.
  void multiply(const LibraryProduct& product);

  // A read-only copy on the device, for this queue's launches. It never interrupts a graph, and an
  // equal list that was sent earlier in the graph isn't sent again, so clear any padding.
  template <class T>
  const T* table(std::span<const T> items) {
    return reinterpret_cast<const T*>(table_of(std::as_bytes(items)));
  }
  // Uninitialized, for this queue's launches.
  template <class T>
  T* scratch(int64_t count) {
    return reinterpret_cast<T*>(scratch_of(count * static_cast<int64_t>(sizeof(T))));
  }
  // `counter_count` zeros, which a kernel that uses them leaves as zeros: for letting the last of
  // several blocks merge their results.
  static constexpr int64_t counter_count = 65536;
  uint32_t* counters();

  // Each of these ends a graph, and the launches after it start another.
  void upload(void* to, const void* from, int64_t bytes);
  // Waits for the stream.
  void download(void* to, const void* from, int64_t bytes);
  void copy(void* to, const void* from, int64_t bytes);
  void zero(void* memory, int64_t bytes);

 private:
  friend std::shared_ptr<Storage> allocate(int64_t bytes, Device device);

  std::shared_ptr<Storage> storage_of(int64_t bytes);
  Kernel find_kernel(const char* name, int variant, int args_bytes);
  const std::byte* table_of(std::span<const std::byte> bytes);
  std::byte* scratch_of(int64_t bytes);

  StreamState* stream_ = nullptr;
  int selected_before_ = 0;
  std::vector<std::shared_ptr<Storage>> held_;
};

// Runs `work`, which repeats what it launched before, as a decode step or a plan does. Its launches
// are gathered, and replay as graphs once they have been seen. On the CPU it only calls `work`.
void as_graph(Device device, FunctionRef<void()> work);

// Makes another library's stream on the device wait for what the current one has been given, as
// DLPack asks of an exporter.
void make_wait(Device device, StreamHandle foreign);

// Totals for the process, which tell whether graphs are replayed.
struct Counts {
  int64_t submitted = 0;  // commands, one by one
  int64_t replayed = 0;   // commands, in graphs
  int64_t graphs_built = 0;
  int64_t graph_updates = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;
};

Counts counts_of(Device device);

}  // namespace treadle::gpu
