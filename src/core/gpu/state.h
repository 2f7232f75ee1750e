#pragma once

// What is kept of each GPU and its streams, for ever. A Queue's lock guards all but the atomics.

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "core/gpu/graphs.h"
#include "core/gpu/memory.h"
#include "core/gpu/staging.h"
#include "core/platform/fork.h"

namespace treadle::gpu {

struct StreamState {
  // The nth table of a step keeps its address from one step to the next.
  struct Table {
    std::shared_ptr<Storage> storage;
    std::vector<std::byte> contents;
  };

  StreamState(DeviceState& owner, StreamHandle given);

  DeviceState& device;
  StreamHandle handle;
  std::array<CachingAllocator, 3> pools;  // by Pool
  Staging staging;
  GraphCache graphs;
  std::vector<Table> tables;
  size_t tables_in_use = 0;
  int open_queues = 0;
  std::shared_ptr<Storage> counters;
  // Rises whenever another stream is given work.
  std::atomic<uint64_t> foreign_uses = 0;
  // Whether a Stream stands for it. Otherwise the next new one does.
  std::atomic<bool> taken = true;
};

struct DeviceState {
  explicit DeviceState(Device own);

  // Loads the backend. Throws UnsupportedError.
  static DeviceState& of(Device device);

  // This thread's, or null for the first.
  StreamState*& chosen_stream() const;
  // A GPU's runtime doesn't survive a fork.
  bool is_inherited() const { return generation != platform::fork_generation(); }
  // Submits the gathered commands.
  void flush();

  const Device device;
  const uint64_t generation = platform::fork_generation();
  Driver& driver;
  const DeviceFacts facts;
  std::recursive_mutex mutex;
  DeviceMemory memory;
  std::deque<StreamState> streams;
  std::map<std::pair<const char*, int>, Kernel> kernels;
  Counts counts;

  StreamState* gathering = nullptr;  // the stream that is within `as_graph`
  CommandList gathered;
  int gather_limit = 0;
};

}  // namespace treadle::gpu
