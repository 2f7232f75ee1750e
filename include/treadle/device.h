#pragma once

// GPUs. Work on one is queued, and the host waits only when it reads a result.

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "treadle/tensor.h"

// Internal: the engine's own, and free to change.
namespace treadle::gpu {
struct StreamState;
struct EventState;
}  // namespace treadle::gpu

#pragma GCC visibility push(default)
namespace treadle {

// "cpu", "cuda", "hip", "cuda:N" or "hip:N". The device need not exist.
Device device_named(std::string_view name);
// The CPU, and then each GPU that can be used. It loads the GPU backends.
std::vector<Device> available_devices();
// Waits for all the work that has been queued on a device.
void synchronize(Device device);

struct MemoryUsage {
  int64_t in_use = 0;    // bytes that tensors hold
  int64_t reserved = 0;  // those, and the bytes that are kept for reuse
};

MemoryUsage memory_usage(Device device);
// Gives back what it can of the memory that is kept for reuse.
void release_cached_memory(Device device);

namespace gpu {

// A point in a stream's work. Copies stand for the same point.
class Event {
 public:
  // Whether the work before it is done.
  bool done() const;
  void synchronize() const;
  // Waits for both, which must be of one device.
  double seconds_since(const Event& earlier) const;

 private:
  friend class Stream;
  explicit Event(std::shared_ptr<EventState> state) : state_(std::move(state)) {}

  std::shared_ptr<EventState> state_;
};

// A queue of work on a GPU, which runs in order, and maybe beside that of other streams. Copies
// stand for the same stream. Before a stream uses a tensor that another one writes, make it wait
// for an event of that one. Freed memory is never reused before every stream is done with it.
class Stream {
 public:
  // A new one.
  explicit Stream(Device device);
  // Where this thread's work on a device goes. Outside any StreamScope, all threads share one.
  static Stream current(Device device);
  // Another library's cudaStream_t or hipStream_t, which must outlive the work that it is given.
  // Null is the vendor's default stream.
  static Stream adopt(Device device, void* handle);

  Device device() const;
  Event record() const;
  // Holds back this stream's later work, and not the caller.
  void wait(const Event& event) const;
  void synchronize() const;
  // The cudaStream_t or hipStream_t.
  void* handle() const;

 private:
  friend class StreamScope;
  explicit Stream(std::shared_ptr<StreamState> state) : state_(std::move(state)) {}

  std::shared_ptr<StreamState> state_;
};

// Makes a stream this thread's current one on its device while it lives.
class StreamScope {
 public:
  explicit StreamScope(const Stream& stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  std::shared_ptr<StreamState> chosen_;
  StreamState* previous_ = nullptr;
};

}  // namespace gpu
}  // namespace treadle
#pragma GCC visibility pop
